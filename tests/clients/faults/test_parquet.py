"""Parquet files, against the format's specification."""

from __future__ import annotations

import datetime as dt
import struct

import pyarrow as pa
import pyarrow.parquet as pq
from kit import UTC, Levee, refusal, register, rows
from logs import (
    IDS,
    add,
    column,
    commit,
    metadata,
    protocol,
)


def test_int96_loads_as_an_instant():
    """Spark, Hive and Impala's default timestamp."""
    with Levee() as server, server.connect() as db:
        noon = dt.datetime(2026, 1, 1, 12, tzinfo=UTC)
        pq.write_table(
            pa.table({"at": [noon]}),
            server.external("in") / "a.parquet",
            use_deprecated_int96_timestamps=True,
            store_schema=False,
        )
        db.execute("SET TimeZone = 'America/New_York'")
        db.execute("CREATE TABLE t (at TIMESTAMP)")
        db.execute("COPY INTO t FROM 'external/in' FILEFORMAT = PARQUET")
        ((loaded,),) = rows(db, "SELECT at FROM t")
        assert loaded == noon, loaded.astimezone(UTC)


def test_footer_that_miscounts_rows_does_not_load_as_empty():
    """Like parquet-testing's repeated_no_annotation.parquet: the footer's total is 0, and its row group has rows."""
    with Levee() as server, server.connect() as db:
        path = server.external("in") / "a.parquet"
        pq.write_table(IDS, path)
        path.write_bytes(path.read_bytes().replace(b"\x00\x16\x06\x19\x1c", b"\x00\x16\x00\x19\x1c"))
        assert pq.read_metadata(path).num_rows == 0 and len(pq.read_table(path)) == 3
        sql = "SELECT id FROM read_files('external/in/a.parquet')"
        assert refusal(db, sql) or len(rows(db, sql)) == 3, "no rows, and no error"


def test_nanoseconds_before_1970_round_down():
    with Levee() as server, server.connect() as db:
        pq.write_table(pa.table({"at": pa.array([-1], pa.timestamp("ns"))}), server.external("in") / "a.parquet")
        got = rows(db, "SELECT CAST(at AS STRING) FROM read_files('external/in/a.parquet')")
        assert got == [("1969-12-31 23:59:59.999999",)], got


def test_page_checksums_are_checked():
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        file = add(
            folder,
            pa.table({"id": [0x1122334455]}),
            compression="none",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        )
        path = folder / file["add"]["path"]
        path.write_bytes(path.read_bytes().replace(struct.pack("<q", 0x1122334455), struct.pack("<q", 7)))
        commit(folder, 0, protocol(), metadata([column("id", "long")]), file)
        register(db, folder)
        assert refusal(db, "SELECT id FROM t"), rows(db, "SELECT id FROM t")
