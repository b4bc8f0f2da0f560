"""psqlODBC, through unixODBC and pyodbc."""

import contextlib
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal

import pyodbc
import pytest

from target import Target, expect

DRIVER = "PostgreSQL Unicode"
pyodbc.pooling = False


@contextlib.contextmanager
def connect(db: Target, autocommit: bool = True) -> Iterator[pyodbc.Cursor]:
    address = f"Server={db.host};Port={db.port};Database={db.database};Uid={db.user};Pwd={db.password}"
    connection = pyodbc.connect(f"Driver={{{DRIVER}}};{address};BoolsAsChar=0", autocommit=autocommit)
    with contextlib.closing(connection):
        yield connection.cursor()


def test_lists_tables(db: Target) -> None:
    db.create()
    with connect(db) as cursor:
        got = [tuple(row)[:4] for row in cursor.tables(table=db.table)]
    expect(got, [(db.database, db.schema(), db.table, "TABLE")])


def test_lists_columns(db: Target) -> None:
    db.create("id integer NOT NULL, code varchar(8), amount numeric(10,2)")
    with connect(db) as cursor:
        rows = cursor.columns(table=db.table, schema=db.schema()).fetchall()
    got = [(row.column_name, row.type_name, row.column_size, row.nullable) for row in rows]
    expect(got, [("id", "int4", 10, 0), ("code", "varchar", 8, 1), ("amount", "numeric", 10, 1)])


def test_binds_parameters(db: Target) -> None:
    columns = "id bigint, name text, ok boolean, amount numeric(10,2), wide float8, raw bytea, born date"
    db.create(f"{columns}, clock timestamp without time zone")
    full = (2**40, "naïve 日本", True, Decimal("-12.30"), 0.25, b"\x00\xff", date(2024, 2, 29), datetime(2024, 1, 2, 3))
    empty = (2**41, *[None] * 7)
    with connect(db) as cursor:
        cursor.executemany(f"INSERT INTO {db.table} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [full, empty])
        for row in (full, empty):
            expect([tuple(got) for got in cursor.execute(f"SELECT * FROM {db.table} WHERE id = ?", row[0])], [row])


def test_commits_and_rolls_back(db: Target) -> None:
    db.create()
    with connect(db, autocommit=False) as cursor:
        cursor.execute(f"INSERT INTO {db.table} VALUES (?, ?)", 1, "dropped")
        cursor.rollback()
        expect(cursor.execute(f"INSERT INTO {db.table} VALUES (?, ?)", 2, "kept").rowcount, 1)
        expect(db.rows(), [])
        cursor.commit()
    expect(db.rows(), [(2, "kept")])


def test_transaction_outlives_a_failed_statement(db: Target) -> None:
    """By default the driver wraps each statement of a transaction in a savepoint."""
    db.create()
    with connect(db, autocommit=False) as cursor:
        cursor.execute(f"INSERT INTO {db.table} VALUES (1, 'before')")
        with pytest.raises(pyodbc.ProgrammingError):
            cursor.execute(f"SELECT nope FROM {db.table}")
        cursor.execute(f"INSERT INTO {db.table} VALUES (2, 'after')")
        cursor.commit()
    expect(db.rows(), [(1, "before"), (2, "after")])


def test_lists_the_columns_of_a_key(db: Target) -> None:
    db.create("a integer, b integer, PRIMARY KEY (b, a)")
    with connect(db) as cursor:
        expect([row.column_name for row in cursor.statistics(db.table)], ["b", "a"])
