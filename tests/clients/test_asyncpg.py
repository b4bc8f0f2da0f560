"""asyncpg: it declares no parameter types, trusts the server's Describe, and sends everything as binary."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import asyncpg

from target import NULL_ROW, SCALAR_COLUMNS, SCALAR_ROW, Target, expect


@contextlib.contextmanager
def connect(db: Target) -> Iterator[tuple[asyncpg.Connection, Callable[..., Any]]]:
    """A connection, and a function that waits for one call on it."""
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        wait = loop.run_until_complete
        address = {"host": db.host, "port": db.port, "database": db.database, "user": db.user}
        connection = wait(asyncpg.connect(**address, password=db.password))
        try:
            yield connection, wait
        finally:
            connection.terminate()


def test_infers_parameter_types(db: Target) -> None:
    db.create("id integer, name text, amount numeric(10,2), seen timestamptz")
    with connect(db) as (connection, wait):
        for statement, wanted in [
            (f"INSERT INTO {db.table} (seen, id) VALUES ($1, $2)", ["timestamptz", "int4"]),
            (f"UPDATE {db.table} SET amount = $2 WHERE name = $1", ["text", "numeric"]),
            (f"SELECT id FROM {db.table} WHERE id IN ($1, $2) LIMIT $3", ["int4", "int4", "int8"]),
            ("SELECT $1::date, $2", ["date", "text"]),
        ]:
            expect([kind.name for kind in wait(connection.prepare(statement)).get_parameters()], wanted)


def test_scalars(db: Target) -> None:
    db.create(SCALAR_COLUMNS)
    placeholders = ", ".join(f"${number + 1}" for number in range(len(SCALAR_ROW)))
    with connect(db) as (connection, wait):
        wait(connection.executemany(f"INSERT INTO {db.table} VALUES ({placeholders})", [SCALAR_ROW, NULL_ROW]))
        got = wait(connection.fetch(f"SELECT * FROM {db.table} ORDER BY 1 NULLS LAST"))
    expect([tuple(row) for row in got], [SCALAR_ROW, NULL_ROW])


def test_introspects_array_types(db: Target) -> None:
    db.create("id integer, sizes bigint[], tags text[]")
    rows = [(1, [1, None, 2**40], ["a,b", None, ""]), (2, [], None), (3, None, [])]
    with connect(db) as (connection, wait):
        wait(connection.executemany(f"INSERT INTO {db.table} VALUES ($1, $2, $3)", rows))
        got = wait(connection.fetch(f"SELECT * FROM {db.table} WHERE id = ANY($1) ORDER BY id", [1, 2]))
    expect([tuple(row) for row in got], rows[:2])


def test_copies_records(db: Target) -> None:
    db.create(SCALAR_COLUMNS)
    with connect(db) as (connection, wait):
        expect(wait(connection.copy_records_to_table(db.table, records=[SCALAR_ROW, NULL_ROW])), "COPY 2")
    expect(db.rows(), [SCALAR_ROW, NULL_ROW])


def test_cached_statement_follows_new_column(db: Target) -> None:
    db.create(values="(1, 'a')")
    select = f"SELECT * FROM {db.table} WHERE id = $1"
    with connect(db) as (connection, wait):
        expect(dict(wait(connection.fetchrow(select, 1))), {"id": 1, "name": "a"})
        db.sql(f"ALTER TABLE {db.table} ADD COLUMN born date")
        expect(dict(wait(connection.fetchrow(select, 1))), {"id": 1, "name": "a", "born": None})


def test_a_pool_resets_its_connections(db: Target) -> None:
    async def twice() -> list[int]:
        address = {"host": db.host, "port": db.port, "database": db.database, "user": db.user}
        async with asyncpg.create_pool(**address, password=db.password, min_size=1, max_size=1) as pool:
            return [await pool.fetchval("SELECT $1::int", number) for number in (1, 2)]

    expect(asyncio.run(twice()), [1, 2])
