"""PostgreSQL and Levee get the same random statements, and must give the same answers.

LEVEE_ORACLE_SEEDS=first:last runs other seeds than the usual ones.
"""

import os
from decimal import Decimal

import psycopg
import pytest
from server import Server
from statements import TABLES, Generator

SEEDS = range(*map(int, os.environ.get("LEVEE_ORACLE_SEEDS", "0:6").split(":")))
STATEMENTS = 100


@pytest.fixture(scope="module")
def levee(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("oracle")) as server, server.connect() as connection:
        yield connection


def answer(connection, sql, is_ordered=False):
    """The command tag and the rows, with every number as a float."""
    cursor = connection.execute(sql)
    rows = cursor.fetchall() if cursor.description else []
    rows = [[float(cell) + 0.0 if isinstance(cell, int | float | Decimal) else cell for cell in row] for row in rows]
    return cursor.statusmessage, rows if is_ordered else sorted(rows, key=repr)


@pytest.mark.parametrize("seed", SEEDS)
def test_levee_answers_as_postgres_does(postgres, levee, seed):
    generator = Generator(seed)
    for table, columns in TABLES.items():
        create = f"CREATE TABLE {table} ({', '.join(f'{name} {declared}' for name, declared, _ in columns)})"
        for sql in [f"DROP TABLE IF EXISTS {table}", create, generator.rows(table, 4), generator.rows(table, 3)]:
            assert answer(levee, sql) == answer(postgres, sql)
    compared = 0
    for _ in range(STATEMENTS):
        query = generator.read() if generator.chance(0.75) else None
        sql, is_ordered = (query.text, query.is_ordered) if query else (generator.write(), False)
        try:
            wanted = answer(postgres, sql, is_ordered)
        except (psycopg.ProgrammingError, psycopg.NotSupportedError):
            # The generator does not know all of Postgres's rules.
            continue
        try:
            assert answer(levee, sql, is_ordered) == wanted, sql
        except psycopg.Error as refusal:
            pytest.fail(f"{refusal}\n{sql}")
        compared += 1
        if not query:
            rows = answer(postgres, "SELECT * FROM p")
            assert answer(levee, "SELECT * FROM p") == rows, sql
            refill = generator.rows("p", 4) if len(rows[1]) < 4 else "DELETE FROM p WHERE day IS NULL AND k IS NULL"
            assert answer(levee, refill) == answer(postgres, refill)
    assert compared > STATEMENTS * 0.8
