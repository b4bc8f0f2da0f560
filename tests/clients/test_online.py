"""Online tables as Python's deltalake changes and reads them, and an old program that has only a connection option."""

import time

import psycopg
import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake
from server import Server

ONLINE = "'levee.schemaChanges' = 'online'"


@pytest.fixture
def connections(tmp_path):
    with Server(tmp_path) as server, server.connect() as one, server.connect() as other:
        yield one, other


def assert_same_to_both(connection, location, wanted):
    assert connection.execute("SELECT * FROM t ORDER BY 1").fetchall() == wanted
    theirs = DeltaTable(location).to_pyarrow_table(engine="datafusion").to_pylist()
    assert sorted(tuple(row.values()) for row in theirs) == wanted


def test_a_write_is_carried_across_their_changes(connections, tmp_path):
    (one, other), location = connections, tmp_path / "external/t"
    one.execute(f"CREATE TABLE t (id BIGINT) LOCATION 'external/t' TBLPROPERTIES ({ONLINE})")
    one.execute("BEGIN; INSERT INTO t VALUES (1)")
    other.execute("BEGIN; INSERT INTO t VALUES (100)")
    write_deltalake(location, pyarrow.table({"id": [2], "theirs": ["x"]}), mode="append", schema_mode="merge")
    DeltaTable(location).alter.add_constraint({"small": "id < 100"})
    one.execute("COMMIT")
    with pytest.raises(psycopg.errors.RestrictViolation):
        other.execute("COMMIT")
    assert_same_to_both(one, location, [(1, None), (2, "x")])


def test_an_alias_outlasts_their_evolution(connections, tmp_path):
    (one, _), location = connections, tmp_path / "external/t"
    one.execute("CREATE TABLE t (id BIGINT) LOCATION 'external/t'; ALTER TABLE t ADD ALIAS key FOR id")
    write_deltalake(location, pyarrow.table({"id": [2], "theirs": ["x"]}), mode="append", schema_mode="merge")
    assert one.execute("SELECT key FROM t").fetchall() == [(2,)]


def test_they_read_what_renames_drops_undo_and_conversion_leave(connections, tmp_path):
    (one, other), location = connections, tmp_path / "external/t"
    properties = f"{ONLINE}, 'delta.columnMapping.mode' = 'name'"
    one.execute(f"CREATE TABLE t (id INT, name TEXT, mail TEXT) LOCATION 'external/t' TBLPROPERTIES ({properties})")
    one.execute("INSERT INTO t VALUES (1, 'a', 'a@x')")
    other.execute("BEGIN; INSERT WITH SCHEMA EVOLUTION INTO t BY NAME SELECT 2 AS id, 'b' AS name, 20 AS n")
    one.execute("ALTER TABLE t RENAME COLUMN name TO title, DROP COLUMN mail, ADD COLUMN n INT")
    other.execute("COMMIT")
    one.execute("UPDATE t SET title = upper(name)")
    assert_same_to_both(one, location, [(1, "A", None), (2, "B", 20)])
    one.execute("RESTORE TABLE t SCHEMA TO VERSION AS OF 1 FORCE")
    assert_same_to_both(one, location, [(1, "A", "a@x"), (2, "B", None)])
    one.execute("ALTER TABLE t ALTER COLUMN mail TYPE INT USING length(mail)")
    assert_same_to_both(one, location, [(1, "A", 3), (2, "B", None)])


def test_an_old_program_needs_one_connection_option(connections):
    one, _ = connections
    one.execute("CREATE TABLE t (id INT, name TEXT) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
    created = one.execute("DESCRIBE HISTORY t").fetchone()[1]
    time.sleep(0.01)
    one.execute("ALTER TABLE t RENAME COLUMN name TO title, ADD COLUMN n INT FIRST")
    option = f"-c levee.schema_as_of={created.isoformat()}"
    with psycopg.connect(one.info.dsn, options=option, autocommit=True) as old:
        old.execute("INSERT INTO t VALUES (%s, %s)", [1, "a"], prepare=True)
        assert old.execute("SELECT * FROM t WHERE name = %s", ["a"]).fetchall() == [(1, "a")]
    assert one.execute("SELECT * FROM t").fetchall() == [(None, 1, "a")]
