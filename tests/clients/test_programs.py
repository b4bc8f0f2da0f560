"""Programs that were written for Postgres run unchanged in the postgres dialect."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from server import POSTGRES_PROGRAMS, Server

from target import Target

PROGRAMS = Path(__file__).parent / "programs"
SHOP = (PROGRAMS / "shop.sql").read_text()


@pytest.fixture
def db(tmp_path):
    with Server(tmp_path / "warehouse", "--dialect", "postgres") as server:
        yield Target(server.dsn)


@pytest.fixture
def run(tmp_path):
    variables = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": "state"}

    def run(program, *words):
        subprocess.run([POSTGRES_PROGRAMS / program, *words], cwd=tmp_path, env=variables, check=True)

    return run


def assert_shop_is_whole(db):
    spent = db.sql("SELECT mail, total::text FROM spend ORDER BY mail")
    assert spent == [("a@example.org", "6.50"), ("b@example.org", "1.00")]
    assert db.sql("SELECT * FROM regulars") == [("a@example.org",)]
    assert db.sql("SELECT obj_description('orders_of'::regproc::oid, 'pg_proc')") == [("paid or not",)]
    assert db.sql("SELECT tags FROM customers WHERE id = 1") == [(["x", "y z"],)]
    assert db.sql("INSERT INTO customers (mail) VALUES ('c@example.org') RETURNING id > 2") == [(True,)]
    assert db.sql("INSERT INTO customers (mail) VALUES ('a@example.org') ON CONFLICT DO NOTHING RETURNING id") == []


def test_pgbench_keeps_its_books(db, run):
    run("pgbench", "--initialize", db.dsn)
    run("pgbench", "--client=4", "--transactions=10", "--max-tries=1000", db.dsn)
    [(history, count)] = db.sql("SELECT sum(delta), count(*) FROM pgbench_history")
    assert count == 40
    assert db.sql("SELECT sum(abalance) FROM pgbench_accounts") == [(history,)]
    assert db.sql("SELECT sum(bbalance) FROM pgbench_branches") == [(history,)]


def test_a_dump_of_levee_restores(db, run):
    db.sql(SHOP)
    run("pg_dump", "--format=custom", "--file=dump", db.dsn)
    db.sql("DROP TABLE orders, customers CASCADE")
    run("pg_restore", "--exit-on-error", "--schema=public", "--dbname", db.dsn, "dump")
    assert_shop_is_whole(db)


def test_a_plain_dump_restores_into_a_new_warehouse(db, run, tmp_path):
    db.sql(SHOP)
    run("pg_dump", "--file=dump.sql", db.dsn)
    with Server(tmp_path / "second", "--dialect", "postgres") as second:
        run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=dump.sql", second.dsn)
        assert_shop_is_whole(Target(second.dsn))


def test_a_dump_of_postgres_restores(db, run, postgres):
    postgres.execute("CREATE DATABASE shop")
    shop = f"host={postgres.info.host} port={postgres.info.port} user={postgres.info.user} dbname=shop"
    run("psql", "--no-psqlrc", "--file", PROGRAMS / "shop.sql", shop)
    run("pg_dump", "--file=dump.sql", shop)
    run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=dump.sql", db.dsn)
    assert_shop_is_whole(db)


@pytest.mark.parametrize("program", ["pandas_to_sql", "django_apps", "sqlalchemy_orm"])
def test_a_program_passes_its_own_checks(db, run, program):
    run(sys.executable, PROGRAMS / f"{program}.py", str(db.port))


def test_dlt_merges_and_evolves(db, run):
    run(sys.executable, PROGRAMS / "dlt_pipeline.py", str(db.port))
    assert db.sql("SELECT id, price FROM raw.items ORDER BY id") == [(1, 1.5), (2, None)]
    assert db.sql("SELECT value FROM raw.items__tags ORDER BY 1") == [("b",), ("c",)]
