"""The ADBC PostgreSQL driver: Arrow in and out, both by binary COPY."""

from datetime import UTC, date, datetime
from urllib.parse import quote

import pyarrow
from adbc_driver_postgresql import dbapi

from target import Target, expect


def connect(db: Target) -> dbapi.Connection:
    return dbapi.connect(f"postgresql://{quote(db.user)}:{quote(db.password)}@{db.host}:{db.port}/{db.database}")


def test_ingests_and_fetches(db: Target) -> None:
    columns = {
        "id": pyarrow.array([1, 2], pyarrow.int32()),
        "big": [2**40, None],
        "wide": [0.1 + 0.2, None],
        "ok": [True, None],
        "name": ["naïve", None],
        "raw": [b"\x00\xff", None],
        "born": [date(1969, 12, 31), None],
        "instant": [datetime(2024, 2, 29, 1, 2, 3, 456789, tzinfo=UTC), None],
        "sizes": [[1, None], None],
    }
    sent = pyarrow.table(columns)
    with connect(db) as connection, connection.cursor() as cursor:
        expect(cursor.adbc_ingest(db.table, sent, mode="create"), 2)
        connection.commit()
        cursor.execute(f"SELECT * FROM {db.table} ORDER BY id")
        got = cursor.fetch_arrow_table()
    expect(got.schema.types, sent.schema.types)
    expect(got.to_pylist(), sent.to_pylist())


def test_appends_many_batches(db: Target) -> None:
    db.create("id bigint, name text", "(0, 'first')")
    ids = range(1, 50_001)
    sent = pyarrow.table({"id": ids, "name": [f"n{number}" for number in ids]})
    with connect(db) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(db.table, sent.to_reader(max_chunksize=7000), mode="append")
        connection.commit()
        cursor.execute(f"SELECT * FROM {db.table} WHERE id > $1 ORDER BY id", (0,))
        expect(cursor.fetch_arrow_table().to_pydict(), sent.to_pydict())
    expect(db.sql(f"SELECT count(*) FROM {db.table}"), [(50_001,)])


def test_reads_metadata(db: Target) -> None:
    db.create()
    with connect(db) as connection:
        schema = connection.adbc_get_table_schema(db.table)
        found = connection.adbc_get_objects(catalog_filter=db.database, table_name_filter=db.table)
        (catalog,) = found.read_all().to_pylist()
    expect([(field.name, str(field.type)) for field in schema], [("id", "int32"), ("name", "string")])
    got = [
        (place["db_schema_name"], table["table_name"], [column["column_name"] for column in table["table_columns"]])
        for place in catalog["catalog_db_schemas"]
        for table in place["db_schema_tables"]
    ]
    expect(got, [(db.schema(), db.table, ["id", "name"])])
