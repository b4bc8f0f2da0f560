"""One server for all the tests that need none of their own, and one PostgreSQL."""

import os
import shutil
import subprocess
import tempfile

import psycopg
import pytest
from server import POSTGRES_PROGRAMS, Server

from target import Target


def pytest_addoption(parser):
    parser.addoption("--dsn", help="use this server, such as a PostgreSQL that shows the answers that are wanted")


@pytest.fixture(scope="session")
def dsn(request, tmp_path_factory):
    if given := request.config.getoption("--dsn"):
        yield given
    else:
        with Server(tmp_path_factory.mktemp("warehouse")) as server:
            yield server.dsn


@pytest.fixture
def db(dsn):
    target = Target(dsn)
    yield target
    target.sql(f"DROP TABLE IF EXISTS {target.table} CASCADE")


@pytest.fixture(scope="session")
def postgres():
    """Debian's server, on a socket in a scratch folder. It does not run as root."""
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            subprocess.run([POSTGRES_PROGRAMS / program, "-D", "data", *words], user=user, cwd=folder, check=True)

        run("initdb", "--no-sync", "--auth=trust", "--username=ada", "--locale=C", "--encoding=UTF8")
        run("pg_ctl", "start", "--log=log", f"--options=-h '' -k {folder} -c fsync=off -c jit=off")
        try:
            with psycopg.connect(host=folder, dbname="postgres", user="ada", autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
