"""What a test works with: the server's address, a table name of its own, and ways to check an answer."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

# A column of each scalar type, with a value that a careless encoder gets wrong.
SCALARS = {
    "flag": ("boolean", True),
    "small": ("smallint", -32768),
    "whole": ("integer", 2147483647),
    "big": ("bigint", 9007199254740993),
    "single": ("real", 1.5),
    "wide": ("double precision", 0.1 + 0.2),
    "amount": ("numeric(20,4)", Decimal("-1234567890123456.0070")),
    "body": ("text", 'it\'s a \\ "naïve" 日本 🌊'),
    "code": ("varchar(8)", "abc"),
    "raw": ("bytea", b"\x00\xff\\'"),
    "born": ("date", date(1969, 12, 31)),
    "instant": ("timestamptz", datetime(2024, 2, 29, 23, 59, 59, 123456, tzinfo=UTC)),
    "clock": ("timestamp without time zone", datetime(1999, 12, 31, 23, 59, 59, 999999)),
}
SCALAR_COLUMNS = ", ".join(f"{name} {kind}" for name, (kind, _) in SCALARS.items())
SCALAR_ROW = tuple(value for _, value in SCALARS.values())
NULL_ROW = (None,) * len(SCALARS)


class Wrong(AssertionError):
    """The server's answer is not the one wanted."""


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise Wrong(f"wanted {wanted!r:.250}, got {got!r:.250}")


def expect_in(wanted: object, got: Any) -> None:
    if wanted not in got:
        raise Wrong(f"wanted {wanted!r:.250} among {got!r:.250}")


class Target:
    def __init__(self, dsn: str) -> None:
        parts = conninfo_to_dict(dsn)
        self.dsn = dsn
        self.host = parts.get("host", "127.0.0.1")
        self.port = int(parts.get("port", 5432))
        self.database = parts.get("dbname", "main")
        self.user = parts.get("user", "levee")
        self.password = parts.get("password", "")
        self.table = f"t{uuid.uuid4().hex[:12]}"

    def sql(self, statement: str) -> list[tuple]:
        """Runs a statement on another connection than the one under test, by the simple protocol."""
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def create(self, columns: str = "id integer, name text", values: str = "") -> None:
        self.sql(f"CREATE TABLE {self.table} ({columns})")
        if values:
            self.sql(f"INSERT INTO {self.table} VALUES {values}")

    def create_numbers(self, count: int) -> None:
        self.create("id integer", ", ".join(f"({number})" for number in range(count)))

    def rows(self) -> list[tuple]:
        """The committed rows of the test's table, in the order of its first column."""
        return self.sql(f"SELECT * FROM {self.table} ORDER BY 1 NULLS LAST")

    def schema(self) -> str:
        return self.sql("SELECT current_schema()")[0][0]
