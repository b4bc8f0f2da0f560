"""SQLAlchemy over psycopg 3, and pandas over SQLAlchemy."""

from decimal import Decimal

import pandas
import sqlalchemy
from pandas.testing import assert_frame_equal

from target import Target, expect, expect_in


def engine(db: Target) -> sqlalchemy.Engine:
    url = sqlalchemy.URL.create("postgresql+psycopg", db.user, db.password, db.host, db.port, db.database)
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


def frame() -> pandas.DataFrame:
    instants = pandas.to_datetime(["2024-02-29 23:59:59.123456", None], utc=True).as_unit("us")
    columns = {"id": [1, 2**40], "fullName": ["naïve", None], "score": [0.1 + 0.2, None], "ok": [True, False]}
    return pandas.DataFrame(columns | {"instant": instants, "clock": instants.tz_localize(None)})


def test_inspects_schemas_and_tables(db: Target) -> None:
    db.create()
    inspector = sqlalchemy.inspect(engine(db))
    expect(inspector.default_schema_name, db.schema())
    expect_in(db.schema(), inspector.get_schema_names())
    expect_in(db.table, inspector.get_table_names())
    expect((inspector.has_table(db.table), inspector.has_table(f"{db.table}_absent")), (True, False))


def test_reflects_table_and_queries_it(db: Target) -> None:
    db.create("id integer NOT NULL, code varchar(8), amount numeric(10,2), seen timestamptz, tags text[]")
    with engine(db).begin() as connection:
        table = sqlalchemy.Table(db.table, sqlalchemy.MetaData(), autoload_with=connection)
        kinds = [column.type.compile(connection.dialect) for column in table.columns]
        expect(kinds, ["INTEGER", "VARCHAR(8)", "NUMERIC(10, 2)", "TIMESTAMP WITH TIME ZONE", "TEXT[]"])
        expect([column.name for column in table.columns if not column.nullable], ["id"])
        connection.execute(table.insert(), [{"id": n, "code": "a", "amount": Decimal("1.25") * n} for n in (1, 2, 3)])
        total = sqlalchemy.select(table.c.code, sqlalchemy.func.sum(table.c.amount)).where(table.c.id.in_([1, 3]))
        expect(connection.execute(total.group_by(table.c.code).limit(5)).all(), [("a", Decimal("5.00"))])


def test_pandas_writes_and_reads(db: Target) -> None:
    frame().to_sql(db.table, engine(db), index=False)
    assert_frame_equal(pandas.read_sql(f"SELECT * FROM {db.table} ORDER BY id", engine(db)), frame())


def test_pandas_replaces_then_appends(db: Target) -> None:
    db.create(values="(1, 'old')")
    pandas.DataFrame({"id": [2], "score": [0.5]}).to_sql(db.table, engine(db), index=False, if_exists="replace")
    more = pandas.DataFrame({"score": [1.5, 2.5], "id": [3, 4]})
    more.to_sql(db.table, engine(db), index=False, if_exists="append", method="multi")
    got = pandas.read_sql_table(db.table, engine(db)).sort_values("id")
    expect(got.to_dict("list"), {"id": [2, 3, 4], "score": [0.5, 1.5, 2.5]})
