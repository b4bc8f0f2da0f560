"""Django migrates its own apps up and down, and uses them between."""

import sys

import django
from django.conf import settings
from django.core.management import call_command

apps = ["django.contrib." + name for name in ("contenttypes", "auth", "sessions", "sites", "flatpages", "redirects")]
database = {
    "ENGINE": "django.db.backends.postgresql",
    "NAME": "main",
    "USER": "ada",
    "HOST": "127.0.0.1",
    "PORT": sys.argv[1],
}
settings.configure(INSTALLED_APPS=apps, DATABASES={"default": database}, SITE_ID=1, SECRET_KEY="x")
django.setup()
call_command("migrate")
from django.contrib.auth.models import Group, User

user = User.objects.create(username="first")
user.groups.add(Group.objects.create(name="staff"))
assert User.objects.update_or_create(username="first", defaults={"email": "a@example.org"})[1] is False
assert User.objects.filter(groups__name__iexact="STAFF", email__endswith=".org").count() == 1
call_command("inspectdb")
user.delete()
call_command("migrate", "auth", "zero")
