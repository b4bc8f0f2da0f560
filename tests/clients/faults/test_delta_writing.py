"""What Levee writes, against PROTOCOL.md and Delta's Spark source."""

from __future__ import annotations

import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bucket import Bucket
from kit import DAY, Levee, location, refusal, register, rows
from logs import (
    IDS,
    actions,
    add,
    age,
    column,
    commit,
    delta_rs_rows,
    entry,
    metadata,
    protocol,
    wait_for,
)


def test_column_mapping_raises_the_reader_version():
    """(1, 6) is what Databricks gives a table with an identity column, and it stays when the column goes."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        commit(folder, 0, protocol(1, 6), metadata([column("id", "integer")]), add(folder, IDS))
        register(db, folder)
        db.execute("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
        db.execute("ALTER TABLE t RENAME COLUMN id TO renamed")
        assert actions(folder, "protocol")[-1]["minReaderVersion"] >= 2, (
            f"reader 1; delta-rs reads {delta_rs_rows(folder)}"
        )


def test_restore_records_where_in_commit_timestamps_begin():
    with Levee() as server, server.connect() as db:
        folder, now = server.external("t"), int(time.time() * 1000)
        table = metadata([column("id", "integer")], {"delta.enableInCommitTimestamps": "true"})
        commit(
            folder,
            0,
            {"commitInfo": {"timestamp": now, "inCommitTimestamp": now}},
            protocol(1, 7, [], ["inCommitTimestamp"]),
            table,
        )
        register(db, folder)
        db.execute("ALTER TABLE t SET TBLPROPERTIES ('delta.enableInCommitTimestamps' = 'false')")
        db.execute("INSERT INTO t VALUES (1)")
        db.execute("RESTORE t TO VERSION AS OF 0")
        properties = actions(folder, "metaData")[-1]["configuration"]
        is_on = properties.get("delta.enableInCommitTimestamps") == "true"
        assert not is_on or properties.get("delta.inCommitTimestampEnablementVersion") == "3", properties


def test_max_column_id_never_falls():
    with Levee() as server, server.connect() as db:
        db.execute("CREATE TABLE t (a INT, b INT, c INT) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
        db.execute("CREATE OR REPLACE TABLE t (z STRING)")
        db.execute("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
        ids = [
            table["configuration"].get("delta.columnMapping.maxColumnId")
            for table in actions(location(db, "t"), "metaData")
        ]
        assert int(ids[-1]) >= 3, ids


def test_load_records_outlive_sparks_transaction_retention():
    """Under this property Spark keeps only the txn actions that have a recent lastUpdated."""
    with Levee() as server, server.connect() as db:
        (server.external("in") / "a.json").write_text('{"id": 1}\n')
        db.execute(
            "CREATE TABLE t (id INT) LOCATION 'external/t' TBLPROPERTIES ('delta.setTransactionRetentionDuration' = 'interval 30 days')"
        )
        db.execute("COPY INTO t FROM 'external/in' FILEFORMAT = JSON")
        records = actions(location(db, "t"), "txn")
        assert all("lastUpdated" in record for record in records), records


def test_idle_mapping_property_does_not_hide_the_data():
    """deltalake 1.1.4 writes this table when asked for column mapping. Under reader version 1 the property means nothing."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        commit(
            folder,
            0,
            protocol(),
            metadata([column("id", "integer")], {"delta.columnMapping.mode": "name"}),
            add(folder, IDS),
        )
        register(db, folder)
        assert rows(db, "SELECT id FROM t") == [(1,), (2,), (3,)]
        refusal(db, "ALTER TABLE t ADD COLUMN note STRING")
        assert rows(db, "SELECT id FROM t") == [(1,), (2,), (3,)], rows(db, "SELECT id FROM t")


def test_damaged_checkpoint_gives_way_to_the_entries():
    """A checkpoint only saves time. Spark goes back to an older one, or to version 0."""
    with Levee() as server:
        with server.connect() as db:
            db.execute("CREATE TABLE t (id INT) TBLPROPERTIES ('delta.checkpointInterval' = '1')")
            db.execute("INSERT INTO t VALUES (1)")
            checkpoint = wait_for(location(db, "t") / "_delta_log" / f"{1:020}.checkpoint.parquet")
        server.kill()
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
        with server.start().connect() as db:
            assert rows(db, "SELECT id FROM t") == [(1,)]


def test_spark_check_with_rlike_allows_writes():
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        commit(
            folder, 0, protocol(1, 3), metadata([column("s", "string")], {"delta.constraints.shape": "s RLIKE '^a'"})
        )
        register(db, folder)
        db.execute("INSERT INTO t VALUES ('abc')")


@pytest.mark.parametrize("retention", ["interval 0 months 90 days", "a quarter"])
def test_vacuum_never_falls_back_to_the_default_retention(retention):
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        file, properties = add(folder, IDS), {"delta.deletedFileRetentionDuration": retention}
        commit(folder, 0, protocol(), metadata([column("id", "integer")], properties), file)
        commit(
            folder,
            1,
            {
                "remove": {
                    "path": file["add"]["path"],
                    "dataChange": True,
                    "deletionTimestamp": int(time.time() - 10 * DAY) * 1000,
                }
            },
        )
        age(folder, 10)
        register(db, folder)
        refusal(db, "VACUUM t")
        assert (folder / file["add"]["path"]).exists(), "deleted after 10 days of 90"


def vacuum_where_names_fold(stored_as, values):
    with Bucket() as bucket:
        bucket.stored_as = stored_as
        with Levee("s3://b/w", **bucket.variables) as server, server.connect() as db:
            db.execute("CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p)")
            for value in values:
                db.execute(f"INSERT INTO t VALUES (1, '{value}')")
            assert len(rows(db, "SELECT * FROM t")) == len(values)
            bucket.objects = {key: (data, at - 8 * DAY) for key, (data, at) in bucket.objects.items()}
            deleted = rows(db, "VACUUM t")
            assert not deleted, (
                f"a plain VACUUM deleted a live file; then SELECT says: {refusal(db, 'SELECT * FROM t')}"
            )


def test_vacuum_on_a_disk_that_ignores_case():
    """A model of macOS's default disk: a folder keeps the spelling under which it was first made."""
    first = {}

    def stored_as(key):
        folder, slash, name = key.rpartition("/")
        return first.setdefault(folder.lower(), folder) + slash + name

    vacuum_where_names_fold(stored_as, ["US", "us"])


def test_no_folder_ends_in_a_dot():
    """Azure says that no path segment should."""
    with Levee() as server, server.connect() as db:
        db.execute("CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p)")
        db.execute("INSERT INTO t VALUES (1, 'Acme Inc.')")
        (file,) = actions(location(db, "t"), "add")
        assert "./" not in file["path"], file["path"]


def test_void_is_never_written():
    with Levee() as server, server.connect() as db:
        stored = []
        for name, select in [("a", "NULL AS x"), ("b", "1 AS id, named_struct('x', NULL) AS s")]:
            if not refusal(db, f"CREATE TABLE {name} AS SELECT {select}"):
                stored += [str(pq.read_schema(file).types) for file in location(db, name).glob("*.parquet")]
        assert not any("null" in types for types in stored), stored


def leave_unpublished(server, statement):
    """Commits a transaction, and takes back table a's publish: the state after a crash just past the decision."""
    with server.connect() as db:
        db.execute("CREATE TABLE a (id INT)")
        db.execute("CREATE TABLE b (id INT)")
        db.execute("INSERT INTO a VALUES (1), (2)")
        db.execute("INSERT INTO a VALUES (3)")
        db.execute(f"BEGIN; {statement}; INSERT INTO b VALUES (1); COMMIT")
        folder = location(db, "a")
    server.kill()
    assert actions(folder, "commitInfo", 3)[0]["operation"] == "PREPARE"
    entry(folder, 4).unlink()
    return folder


def test_publish_does_not_put_a_constraint_over_unchecked_rows():
    from deltalake import write_deltalake

    with Levee() as server:
        folder = leave_unpublished(server, "ALTER TABLE a ADD CONSTRAINT positive CHECK (id > 0)")
        write_deltalake(str(folder), pa.table({"id": pa.array([-5], pa.int32())}), mode="append")
        with server.start().connect() as db:
            assert refusal(db, "SELECT * FROM a").sqlstate == "XX001"
            assert "delta.constraints.positive" not in actions(folder, "metaData")[-1]["configuration"]


def test_table_stays_usable_after_a_foreign_optimize_across_a_prepare():
    from deltalake import DeltaTable

    with Levee() as server:
        folder = leave_unpublished(server, "DELETE FROM a WHERE id = 1")
        DeltaTable(str(folder)).optimize.compact()
        with server.start().connect() as db:
            assert rows(db, "SELECT * FROM a ORDER BY 1") == [(2,), (3,)]
            assert sorted(delta_rs_rows(folder)) == [(2,), (3,)]
