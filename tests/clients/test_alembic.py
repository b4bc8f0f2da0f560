"""`alembic upgrade head`, which runs all its migrations in one transaction."""

import subprocess
import sys

from server import Server

ENVIRONMENT = """
import sqlalchemy
from alembic import context

with sqlalchemy.create_engine(context.config.get_main_option("url")).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""
CREATE = """
    for name in ["customers", "orders", "items"]:
        op.create_table(name, sa.Column("id", sa.Integer, nullable=False), sa.Column("note", sa.String(20)))
        op.execute(f"INSERT INTO {name} VALUES (1, NULL)")
"""
CHANGE = """
    op.add_column("customers", sa.Column("email", sa.Text))
    op.execute("UPDATE customers SET email = 'ada@example.org'")
    op.rename_table("orders", "purchases")
    op.alter_column("items", "note", nullable=False)
"""
COLUMNS = "SELECT table_name, count(*) FROM information_schema.columns WHERE table_schema = 'default' GROUP BY 1"


def test_upgrades_several_tables_whole_or_not_at_all(tmp_path):
    def upgrade(number, body):
        head = f"import sqlalchemy as sa\nfrom alembic import op\nrevision = 'r{number}'\n"
        parent = f"r{number - 1}" if number else None
        (tmp_path / f"versions/r{number}.py").write_text(f"{head}down_revision = {parent!r}\ndef upgrade():{body}")
        command = [sys.executable, "-m", "alembic", "upgrade", "head"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stderr

    with Server(tmp_path / "warehouse") as server, server.connect() as connection:
        url = f"postgresql+psycopg://ada@127.0.0.1:{server.port}/main"
        (tmp_path / "alembic.ini").write_text(f"[alembic]\nscript_location = .\nurl = {url}\n")
        (tmp_path / "env.py").write_text(ENVIRONMENT)
        (tmp_path / "versions").mkdir()
        assert upgrade(0, CREATE) == ""

        assert "[SQL: ALTER TABLE items ALTER COLUMN note SET NOT NULL]" in upgrade(1, CHANGE)
        assert dict(connection.execute(COLUMNS).fetchall()) == {
            "alembic_version": 1,
            "customers": 2,
            "orders": 2,
            "items": 2,
        }
        assert connection.execute("SELECT * FROM alembic_version").fetchall() == [("r0",)]

        connection.execute("UPDATE items SET note = 'filled'")
        assert upgrade(1, CHANGE) == ""
        assert connection.execute("SELECT * FROM alembic_version, customers, purchases").fetchall() == [
            ("r1", 1, None, "ada@example.org", 1, None)
        ]
