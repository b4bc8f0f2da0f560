"""psycopg 3."""

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

from target import NULL_ROW, SCALAR_COLUMNS, SCALAR_ROW, Target, expect


def round_trip(db: Target, placeholder: str, binary: bool) -> None:
    db.create(SCALAR_COLUMNS)
    with psycopg.connect(db.dsn, autocommit=True) as connection:
        for row in (SCALAR_ROW, NULL_ROW):
            connection.execute(f"INSERT INTO {db.table} VALUES ({', '.join([placeholder] * len(row))})", row)
        got = connection.execute(f"SELECT * FROM {db.table} ORDER BY 1 NULLS LAST", binary=binary).fetchall()
    expect(got, [SCALAR_ROW, NULL_ROW])


def test_scalars_as_text(db: Target) -> None:
    round_trip(db, "%t", binary=False)


def test_scalars_as_binary(db: Target) -> None:
    round_trip(db, "%b", binary=True)


def test_executemany(db: Target) -> None:
    db.create()
    rows = [(number, f"n{number}") for number in range(200)]
    with psycopg.connect(db.dsn) as connection, connection.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {db.table} VALUES (%s, %s)", rows)
        expect(cursor.rowcount, 200)
    expect(db.rows(), rows)


def test_pipeline_is_one_transaction_up_to_sync(db: Target) -> None:
    db.create()
    insert = f"INSERT INTO {db.table} VALUES (%s, %s)"
    with psycopg.connect(db.dsn, autocommit=True) as connection:
        with connection.pipeline():
            connection.execute(insert, (1, "kept"))
            count = connection.execute(f"SELECT count(*) FROM {db.table}")
        expect(count.fetchall(), [(1,)])
        with pytest.raises(errors.UndefinedColumn), connection.pipeline():
            connection.execute(insert, (2, "undone"))
            connection.execute(f"SELECT nope FROM {db.table}")
        connection.execute(insert, (3, "kept"))
    expect(db.rows(), [(1, "kept"), (3, "kept")])


def test_copies_text_in_and_out(db: Target) -> None:
    db.create()
    rows = [(1, "tab\t line\n slash\\"), (2, None), (3, "\\N"), (4, "")]
    with psycopg.connect(db.dsn, autocommit=True) as connection, connection.cursor() as cursor:
        with cursor.copy(f"COPY {db.table} (name, id) FROM STDIN") as copy:
            for number, name in rows:
                copy.write_row((name, number))
        with cursor.copy(f"COPY {db.table} TO STDOUT") as copy:
            copy.set_types(["int4", "text"])
            expect(sorted(copy.rows()), rows)


def test_abandoned_copy_writes_nothing(db: Target) -> None:
    db.create()
    with psycopg.connect(db.dsn, autocommit=True) as connection, connection.cursor() as cursor:
        with pytest.raises(KeyError), cursor.copy(f"COPY {db.table} FROM STDIN") as copy:
            copy.write("1\tlost\n")
            raise KeyError("the application gives up")
        expect(cursor.execute(f"SELECT count(*) FROM {db.table}").fetchall(), [(0,)])


def test_server_side_cursor(db: Target) -> None:
    db.create_numbers(250)
    with psycopg.connect(db.dsn) as connection, connection.cursor("pages") as cursor:
        cursor.execute(f"SELECT id FROM {db.table} WHERE id >= %s ORDER BY id", (10,))
        expect(cursor.fetchmany(3), [(10,), (11,), (12,)])
        expect([number for (number,) in cursor], list(range(13, 250)))


def test_failed_transaction_refuses_work(db: Target) -> None:
    db.create()
    with psycopg.connect(db.dsn) as connection:
        connection.execute(f"INSERT INTO {db.table} VALUES (1, 'undone')")
        expect(connection.info.transaction_status, TransactionStatus.INTRANS)
        with pytest.raises(errors.UndefinedColumn):
            connection.execute(f"SELECT nope FROM {db.table}")
        expect(connection.info.transaction_status, TransactionStatus.INERROR)
        with pytest.raises(errors.lookup("25P02")):
            connection.execute("SELECT 1")
        expect(connection.execute("COMMIT").statusmessage, "ROLLBACK")
        expect(connection.info.transaction_status, TransactionStatus.IDLE)
    expect(db.rows(), [])


def test_savepoints(db: Target) -> None:
    db.create()
    insert = f"INSERT INTO {db.table} VALUES (%s, %s)"
    with psycopg.connect(db.dsn, autocommit=True) as connection, connection.transaction():
        connection.execute(insert, (1, "outer"))
        with pytest.raises(errors.UndefinedColumn), connection.transaction():
            connection.execute(insert, (2, "undone"))
            connection.execute(f"SELECT nope FROM {db.table}")
        with connection.transaction():
            connection.execute(insert, (3, "released"))
    expect(db.rows(), [(1, "outer"), (3, "released")])
