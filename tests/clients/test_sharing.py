"""An external table that Python's deltalake writes too, and its stream in psql, psycopg and JDBC."""

import subprocess
from pathlib import Path

import polars
import psycopg
import pyarrow
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake
from server import Server
from test_jdbc import DRIVER


@pytest.fixture
def shared(tmp_path):
    """A server, a connection, and the folder of its table `t`, which has one row."""
    location = tmp_path / "external/t"
    write_deltalake(location, pyarrow.table({"id": [1]}))
    with Server(tmp_path) as server, server.connect() as connection:
        connection.execute("CREATE TABLE t LOCATION 'external/t'")
        yield server, connection, location


def test_each_sees_the_rows_and_columns_of_the_other(shared):
    _, connection, location = shared
    connection.execute("INSERT INTO t VALUES (2)")
    write_deltalake(location, pyarrow.table({"id": [3], "theirs": ["x"]}), mode="append", schema_mode="merge")
    connection.execute("INSERT INTO t VALUES (4, 'y')")
    connection.execute("INSERT WITH SCHEMA EVOLUTION INTO t BY NAME SELECT 5 AS id, true AS ours")
    DeltaTable(location).delete("id = 2")
    DeltaTable(location).alter.add_constraint({"small": "id < 100"})
    with pytest.raises(psycopg.errors.RestrictViolation):
        connection.execute("INSERT INTO t (id) VALUES (100)")

    wanted = [(1, None, None), (3, "x", None), (4, "y", None), (5, None, True)]
    assert connection.execute("SELECT * FROM t ORDER BY id").fetchall() == wanted
    theirs = DeltaTable(location).to_pyarrow_table(engine="datafusion").to_pylist()
    assert sorted(tuple(row.values()) for row in theirs) == wanted


def test_their_schema_change_aborts_an_open_write(shared):
    _, connection, location = shared
    connection.execute("BEGIN; INSERT INTO t VALUES (2)")
    write_deltalake(location, pyarrow.table({"id": [3], "theirs": ["x"]}), mode="append", schema_mode="merge")
    with pytest.raises(psycopg.errors.SerializationFailure):
        connection.execute("COMMIT")


def test_sync_metadata_shows_their_comment(shared):
    _, connection, location = shared
    DeltaTable(location).alter.set_table_description("theirs")
    connection.execute("MSCK REPAIR TABLE t SYNC METADATA")
    assert connection.execute("SELECT obj_description('t'::regclass)").fetchall() == [("theirs",)]
    assert DeltaTable(location).version() == 1


def test_psycopg_streams_their_commits(shared):
    _, connection, location = shared
    rows = connection.cursor().stream("SELECT id, _commit_version FROM STREAM(t) WHERE id > %s", [0])
    assert next(rows) == (1, 0)
    write_deltalake(location, pyarrow.table({"id": [2]}), mode="append")
    assert next(rows) == (2, 1)
    write_deltalake(location, pyarrow.table({"id": [3], "theirs": ["x"]}), mode="append", schema_mode="merge")
    with pytest.raises(psycopg.Error, match="startingVersion = 2"):
        next(rows)


@pytest.mark.parametrize("client", ["psql", "jdbc"])
def test_a_program_prints_rows_as_they_land(shared, client):
    server, connection, _ = shared
    query = "SELECT id FROM STREAM(t)"
    commands = {
        "psql": ["stdbuf", "-oL", *server.psql, "-X", "-U", "ada", "-c", f"COPY ({query}) TO STDOUT"],
        "jdbc": ["java", "-cp", DRIVER, Path(__file__).with_name("jdbc") / "Follow.java", str(server.port), query],
    }
    with subprocess.Popen(commands[client], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "1\n"
        connection.execute("INSERT INTO t VALUES (2)")
        assert reader.stdout.readline() == "2\n"
        connection.execute("ALTER TABLE t ADD COLUMN note STRING")
        assert "DELTA_SCHEMA_CHANGED_WITH_VERSION" in reader.stderr.read()


@pytest.mark.parametrize(("version", "encoding"), [(None, "DELTA_BINARY_PACKED"), ("1.0.0", "PLAIN")])
def test_other_readers_open_the_encodings_of_a_large_file(shared, tmp_path, version, encoding):
    _, connection, _ = shared
    location, rows = tmp_path / "external/large", 20_000
    properties = f"TBLPROPERTIES ('delta.parquet.format.version' = '{version}')" if version else ""
    connection.execute(f"""
        CREATE TABLE large LOCATION 'external/large' {properties} AS SELECT id,
            CASE id % 3 WHEN 0 THEN id - 9223372036854775807 - 1 WHEN 1 THEN 9223372036854775807 - id END AS wide,
            (CASE id % 2 WHEN 0 THEN id - 2147483648 ELSE 2147483647 - id END)::INT AS narrow,
            (id * 7919 % 1000003 / 100)::DECIMAL(12, 2) AS price, timestamp_micros(id * 1000003) AS at,
            nullif('kind é' || id % 301, 'kind é7') AS kind, (id % 3 - 1)::TINYINT AS sign, 'same' AS constant,
            CASE WHEN id > 9000 THEN DATE '1969-12-01' + (id / 100 % 70)::INT END AS day,
            (id % 700 - 350)::DECIMAL(5, 1) AS rate, timestamp_micros(id % 9 * 1000003) AS hour
        FROM range({rows})""")
    (file,) = location.glob("*.parquet")
    assert encoding in pyarrow.parquet.read_metadata(file).row_group(0).column(2).encodings
    wanted = connection.execute("SELECT * FROM large ORDER BY id").fetchall()
    assert len(wanted) == rows
    for engine in ["pyarrow", "datafusion"]:
        theirs = DeltaTable(location).to_pyarrow_table(engine=engine).to_pylist()
        assert sorted(tuple(row.values()) for row in theirs) == wanted
    assert polars.read_delta(str(location)).sort("id").rows() == wanted
