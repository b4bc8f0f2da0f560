"""Parquet, Avro and zstd files as other programs write them, and Levee's exports as those read them."""

import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import psycopg
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from server import Server

ID = UUID("41424344-4546-4748-894a-4b4c4d4e4f50")
AVRO = {
    "type": "record",
    "name": "Sale",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "key", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "day", "type": ["null", {"type": "int", "logicalType": "date"}]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}},
        {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["tea", "cake"]}},
        {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "double"}}},
    ],
}
NOON = datetime(2026, 1, 31, 12, tzinfo=UTC)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "external/in").mkdir(parents=True)
    return tmp_path / "external/in"


@pytest.fixture
def levee(tmp_path):
    with Server(tmp_path) as server, server.connect() as connection:
        connection.told = []
        connection.add_notice_handler(lambda notice: connection.told.append(notice.message_primary))
        yield connection


def avro(count, **options):
    sale = {"key": ID, "day": None, "at": NOON, "price": Decimal("1.50"), "kind": "cake", "tags": {"a": [1.5]}}
    out = io.BytesIO()
    fastavro.writer(out, AVRO, ({"id": id, **sale} for id in range(1, count + 1)), **options)
    return out.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_avro_loads_with_its_types_and_its_rows_numbers(levee, folder, codec):
    (folder / "a.avro").write_bytes(avro(20_000, codec=codec))
    first = levee.execute("SELECT * FROM read_files('external/in') WHERE id = 1").fetchall()
    assert first == [(1, str(ID), None, NOON, Decimal("1.50"), "cake", {"a": [1.5]})]
    levee.execute("CREATE TABLE t (id SMALLINT CHECK (id <> 19999))")
    options = "COPY_OPTIONS (mergeSchema 'true', quarantine 'bad')"
    assert levee.execute(f"COPY INTO t FROM 'external/in' FILEFORMAT = AVRO {options}").fetchone()[1:] == (19_999, 0, 1)
    [(line, data)] = levee.execute("SELECT line, data FROM bad").fetchall()
    assert (line, json.loads(data)["kind"]) == (19_999, "cake")


def test_avro_that_is_cut_short_is_refused_or_skipped_whole(levee, folder):
    (folder / "a.avro").write_bytes(avro(20_000)[:-100])
    levee.execute("CREATE TABLE t")
    load = "COPY INTO t FROM 'external/in' FILEFORMAT = AVRO COPY_OPTIONS (mergeSchema 'true'{})"
    with pytest.raises(psycopg.Error, match="cut short"):
        levee.execute(load.format(""))
    assert levee.execute(load.format(", ignoreCorruptFiles 'true'")).fetchall() == [(0, 0, 1)]


def test_what_levee_has_no_type_for_keeps_its_value(levee, folder):
    wide = pa.array([Decimal("1.5"), Decimal("12345678901234567890.000001")], pa.decimal256(76, 38))
    columns = {"id": pa.array([ID.bytes] * 2, pa.uuid()), "at": [time(1, 2, 3)] * 2, "wide": wide}
    pq.write_table(pa.table({**columns, "inside": pa.StructArray.from_arrays([wide], ["wide"])}), folder / "a.parquet")
    query = "SELECT id, at, wide, typeof(inside) FROM read_files('external/in') ORDER BY wide DESC"
    assert levee.execute(query).fetchone() == (str(ID), "01:02:03", wide[1].as_py(), "struct<wide:decimal(38,6)>")


@pytest.mark.parametrize(("whole", "wanted"), [(7, "double"), (2**53 + 1, "decimal(38,1)")])
def test_whole_numbers_beside_fractions_are_double_only_if_that_holds_them(levee, folder, whole, wanted):
    pq.write_table(pa.table({"n": [whole]}), folder / "a.parquet")
    pq.write_table(pa.table({"n": [0.5]}), folder / "b.parquet")
    assert levee.execute("SELECT typeof(max(n)), max(n) FROM read_files('external/in')").fetchone() == (wanted, whole)


def test_files_that_disagree_load_by_their_values(levee, folder):
    pq.write_table(pa.table({"n": [1], "day": [date(2026, 1, 31)]}), folder / "a.parquet")
    pq.write_table(
        pa.table({"n": ["2", "x"], "day": [datetime(2026, 2, 1), NOON.replace(tzinfo=None)]}), folder / "b.parquet"
    )
    with pytest.raises(psycopg.Error, match="schemaHints"):
        levee.execute("SELECT * FROM read_files('external/in')")
    levee.execute("CREATE TABLE t (n INT, day DATE, rest STRING)")
    levee.execute("COPY INTO t FROM 'external/in' FILEFORMAT = PARQUET FORMAT_OPTIONS (rescuedDataColumn 'rest')")
    *fitting, (_, _, rest) = levee.execute("SELECT * FROM t ORDER BY n NULLS LAST").fetchall()
    assert fitting == [(1, date(2026, 1, 31), None), (2, date(2026, 2, 1), None)]
    assert json.loads(rest) == {"n": "x", "day": "2026-01-31T12:00:00", "_file_path": str(folder / "b.parquet")}


def test_nanoseconds_are_not_dropped_in_silence(levee, folder):
    pq.write_table(pa.table({"at": pa.array([1000, 1001, 1999], pa.timestamp("ns"))}), folder / "a.parquet")
    levee.execute("CREATE TABLE t (at TIMESTAMP_NTZ)")
    levee.execute("COPY INTO t FROM 'external/in' FILEFORMAT = PARQUET")
    assert levee.told == ["The column `at` has rounded 2 values to what its type holds."]


def test_zstd_is_read_whatever_the_file_is_called(levee, folder):
    with pa.CompressedOutputStream(str(folder / "a.csv"), "zstd") as out:
        out.write(b"n\n" + b"1\n" * 500_000)
    assert levee.execute("SELECT sum(n) FROM read_files('external/in')").fetchone() == (500_000,)


def test_others_read_an_export(levee, folder):
    for name in ("a.parquet'", "a.csv.gz' (HEADER)", "a.json'"):
        levee.execute(f"COPY (VALUES (1, 'a;\"b\"'), (NULL, NULL)) TO 'external/in/{name}")
    wanted = [{"column1": 1, "column2": 'a;"b"'}, {"column1": None, "column2": None}]
    nulls = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    tables = [pq.read_table(folder / "a.parquet"), pyarrow.csv.read_csv(folder / "a.csv.gz", convert_options=nulls)]
    assert [table.rename_columns(list(wanted[0])).to_pylist() for table in tables] == [wanted] * 2
    lines = (folder / "a.json").read_text().splitlines()
    assert [list(json.loads(line).values()) for line in lines] == [list(row.values()) for row in wanted]


def told(levee, sql):
    notices = []
    levee.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    levee.execute(sql)
    return notices


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_whole_number_that_a_float_changes_is_told_of(levee, folder, ending):
    rows = pa.table({"f": [2**24, 2**24 + 1], "d": [2**53 + 2, -(2**53) - 1]})
    (pyarrow.csv.write_csv if ending == "csv" else pq.write_table)(rows, folder / f"a.{ending}")
    levee.execute("CREATE TABLE t (f FLOAT, d DOUBLE)")
    options = "FORMAT_OPTIONS (header 'true')" if ending == "csv" else ""
    notices = told(levee, f"COPY INTO t FROM 'external/in' FILEFORMAT = {ending} {options}")
    assert notices == [f"The column `{name}` has rounded 1 value to what its type holds." for name in "df"]


def test_an_offset_that_a_wall_clock_drops_is_told_of(levee, folder):
    (folder / "a.csv").write_text("2026-01-01 12:00:00+05:00\n2026-01-01 12:00:00Z\n2026-01-01 12:00:00\n")
    levee.execute("CREATE TABLE t (at TIMESTAMP_NTZ)")
    notices = told(levee, "COPY INTO t BY POSITION FROM 'external/in' FILEFORMAT = CSV")
    assert notices == ["The column `at` has rounded 1 value to what its type holds."]
    assert levee.execute("SELECT DISTINCT at::text FROM t").fetchall() == [("2026-01-01 12:00:00",)]


def test_a_time_keeps_its_nanoseconds(levee, folder):
    nanos = [1_234_567_890, 10**9, None, 86_400 * 10**9]
    pq.write_table(pa.table({"at": pa.array(nanos, pa.time64("ns"))}), folder / "a.parquet")
    times = levee.execute("SELECT * FROM read_files('external/in')").fetchall()
    assert times == [("00:00:01.23456789",), ("00:00:01",), (None,), ("24:00:00",)]


def test_a_map_with_a_key_twice_is_refused(levee, folder):
    maps = pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int32()))
    pq.write_table(pa.table({"m": maps}), folder / "a.parquet")
    with pytest.raises(psycopg.Error, match="DUPLICATED_MAP_KEY"):
        levee.execute("SELECT * FROM read_files('external/in')")


@pytest.mark.parametrize(
    ("field", "value", "codec", "cause"),
    [
        ("int", 1, "bzip2", "deflate, snappy or zstandard"),
        (["null", "Row"], None, "null", "cannot read the Avro schema"),
        (["int", "string"], 1, "null", "union of several types"),
    ],
)
def test_sound_avro_that_levee_cannot_read_is_not_skipped_as_corrupt(levee, folder, field, value, codec, cause):
    with (folder / "a.avro").open("wb") as file:
        schema = {"type": "record", "name": "Row", "fields": [{"name": "x", "type": field}]}
        fastavro.writer(file, schema, [{"x": value}], codec=codec)
    levee.execute("CREATE TABLE t")
    options = "COPY_OPTIONS (mergeSchema 'true', ignoreCorruptFiles 'true')"
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=cause):
        levee.execute(f"COPY INTO t FROM 'external/in' FILEFORMAT = AVRO {options}")


def test_a_folder_fills_each_row_that_has_no_value_of_its_own(levee, folder):
    (folder / "k=9").mkdir()
    (folder / "k=9/a.csv").write_text("id,k\n1,1\n2,\n")
    assert levee.execute("SELECT id, k::int FROM read_files('external/in') ORDER BY id").fetchall() == [(1, 1), (2, 9)]


def test_a_rescued_array_is_null_and_the_path_hides_no_value(levee, folder):
    (folder / "a.json").write_text('{"a": [1, 1.5], "_file_path": "own"}')
    rows = "read_files('external/in', schema => 'a ARRAY<INT>', rescuedDataColumn => 'r')"
    query = f"SELECT a, r, (from_json(r, '_file_path STRING'))._file_path FROM {rows}"
    assert levee.execute(query).fetchall() == [(None, '{"a":[1, 1.5],"_file_path":"own"}', "own")]


def test_a_header_that_is_said_to_be_one_settles_the_delimiter(levee, folder):
    (folder / "a.csv").write_text("name\nSmith; John\nDoe; Jane\nRoe; X\n")
    assert levee.execute("SELECT max(name) FROM read_files('external/in', skipRows => 0)").fetchone() == (
        "Smith; John",
    )


def test_an_export_is_what_its_name_says(levee, folder):
    levee.execute("COPY (SELECT 1 AS a, 2 AS b) TO 'external/in/a.tsv'")
    assert (folder / "a.tsv").read_text() == "1\t2\n"
    with pytest.raises(psycopg.Error, match="compressed inside"):
        levee.execute("COPY (SELECT 1 AS a) TO 'external/in/a.parquet.gz'")
