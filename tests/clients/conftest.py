"""One server for all the tests that need none of their own."""

import pytest
from server import Server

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
