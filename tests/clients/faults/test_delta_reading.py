"""Other writers' tables, against PROTOCOL.md and Delta's Spark source."""

from __future__ import annotations

import datetime as dt
import os

import pyarrow as pa
import pyarrow.parquet as pq
from kit import UTC, Levee, refusal, register, rows
from logs import (
    IDS,
    add,
    column,
    commit,
    entry,
    int96_checkpoint_table,
    metadata,
    protocol,
    wait_for,
)


def test_checkpoint_int96_bounds_do_not_wrap():
    """The usual open end of a history table, 9999-12-31, is past what nanoseconds hold."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        int96_checkpoint_table(folder, [dt.datetime(2024, 1, 1, tzinfo=UTC), dt.datetime(9999, 12, 31, tzinfo=UTC)])
        register(db, folder)
        assert len(rows(db, "SELECT id FROM t")) == 2
        found = rows(db, "SELECT id FROM t WHERE valid_to > TIMESTAMP '2026-01-01 00:00:00'")
        deleted = db.execute("DELETE FROM t WHERE valid_to = TIMESTAMP '9999-12-31 00:00:00'").rowcount
        assert (found, deleted) == ([(1,)], 1), f"SELECT found {found}, DELETE removed {deleted}"


def test_id_mode_does_not_match_by_name():
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        mapped = column("x", "integer", **{"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "id"})
        properties = {"delta.columnMapping.mode": "id", "delta.columnMapping.maxColumnId": "1"}
        commit(folder, 0, protocol(2, 5), metadata([mapped], properties), add(folder, IDS))
        register(db, folder)
        assert refusal(db, "SELECT x FROM t") or rows(db, "SELECT count(x) FROM t") == [(0,)], (
            "values from a file without field ids"
        )


def test_idle_variant_shredding_is_readable():
    """Levee lets variantType pass while no column is a variant. Its companion stays after the column is dropped too."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        commit(
            folder,
            0,
            protocol(3, 7, ["variantType", "variantShredding"]),
            metadata([column("id", "integer")]),
            add(folder, IDS),
        )
        register(db, folder)


def test_checkpoint_honours_write_stats_as_struct():
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        properties = {
            "delta.checkpoint.writeStatsAsStruct": "true",
            "delta.checkpoint.writeStatsAsJson": "false",
            "delta.checkpointInterval": "1",
        }
        commit(folder, 0, protocol(1, 3), metadata([column("id", "integer")], properties))
        register(db, folder)
        db.execute("INSERT INTO t VALUES (1)")
        fields = pq.read_schema(wait_for(folder / "_delta_log" / f"{1:020}.checkpoint.parquet")).field("add").type.names
        assert "stats_parsed" in fields and "stats" not in fields, fields


def test_legacy_calendar_dates_are_rebased():
    """Spark marks a file whose old dates count in the Julian calendar. Day -719164 is then 0001-01-01."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        marks = {
            "org.apache.spark.version": "3.5.0",
            "org.apache.spark.legacyDateTime": "",
            "org.apache.spark.timeZone": "UTC",
        }
        days = pa.table({"d": pa.array([-719_164], pa.int32()).cast(pa.date32())}).replace_schema_metadata(marks)
        commit(folder, 0, protocol(), metadata([column("d", "date")]), add(folder, days))
        register(db, folder)
        sql = "SELECT CAST(d AS STRING) FROM t"
        assert rows(db, sql) == [("0001-01-01",)]


def test_unsupported_type_change_is_refused():
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        changed = column("x", "integer", **{"delta.typeChanges": [{"fromType": "double", "toType": "integer"}]})
        commit(folder, 0, protocol(3, 7, ["typeWidening"]), metadata([changed]), add(folder, pa.table({"x": [1.9]})))
        assert refusal(db, f"CREATE TABLE t USING DELTA LOCATION '{folder}'") or refusal(db, "SELECT x FROM t"), rows(
            db, "SELECT x FROM t"
        )


def test_change_feed_of_a_bare_remove_keeps_partition_values():
    """partitionValues is optional in a remove."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        file = add(folder, IDS.slice(0, 1), {"p": "a"})
        table = metadata(
            [column("id", "integer"), column("p", "string")], {"delta.enableChangeDataFeed": "true"}, ["p"]
        )
        commit(folder, 0, protocol(1, 4), table, file)
        commit(folder, 1, {"remove": {"path": file["add"]["path"], "dataChange": True, "deletionTimestamp": 1}})
        register(db, folder)
        sql = "SELECT id, p, _change_type FROM table_changes('t', 1)"
        assert rows(db, sql) == [(1, "a", "delete")]


def test_time_travel_goes_by_when_a_version_landed():
    """Without in-commit timestamps, commitInfo's time is when a writer began: one that retried has an earlier one."""
    with Levee() as server, server.connect() as db:
        folder, start = server.external("t"), 1_780_000_000
        for version, (began, landed) in enumerate([(0, 0), (100, 100), (90, 110)]):
            head = [protocol(), metadata([column("id", "integer")])] if version == 0 else []
            info = {"commitInfo": {"timestamp": (start + began) * 1000}}
            commit(folder, version, info, *head, add(folder, IDS.slice(version, 1)))
            os.utime(entry(folder, version), (start + landed,) * 2)
        register(db, folder)
        count = lambda at: (
            f"SELECT count(*) FROM t TIMESTAMP AS OF '{dt.datetime.fromtimestamp(start + at, UTC):%F %T}'"
        )
        got = [str(refusal(db, count(at)) or rows(db, count(at))[0][0]) for at in (90, 105)]
        assert got == ["1", "2"], got
