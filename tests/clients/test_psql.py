"""psql: backslash commands, \\copy, and the flags that scripts rely on."""

import csv
import io
import os
import subprocess

from target import Target, Wrong, expect, expect_in


def run(db: Target, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    command = ["psql", "-X", "-w", "-v", "ON_ERROR_STOP=1", "-d", db.dsn, *arguments]
    environment = os.environ | {"LC_ALL": "C", "PGCLIENTENCODING": "UTF8", "PGTZ": "UTC"}
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=environment, check=False)


def output(db: Target, *arguments: str, stdin: str = "") -> str:
    done = run(db, *arguments, stdin=stdin)
    if done.returncode:
        raise Wrong(f"psql exited with {done.returncode}: {done.stderr}")
    return done.stdout


def listing(db: Target, command: str, *headings: str) -> list[tuple[str, ...]]:
    """The chosen columns of what a backslash command prints."""
    rows = csv.DictReader(io.StringIO(output(db, "--csv", "-c", command)))
    return [tuple(row[heading] for heading in headings) for row in rows]


def test_lists_databases(db: Target) -> None:
    expect_in((db.database, "UTF8"), listing(db, r"\l", "Name", "Encoding"))


def test_lists_schemas(db: Target) -> None:
    schemas = [name for (name,) in listing(db, r"\dn", "Name")]
    expect_in(db.schema(), schemas)
    expect({"pg_catalog", "information_schema"} & set(schemas), set())


def test_lists_tables(db: Target) -> None:
    db.create()
    row = (db.schema(), db.table, "table")
    expect_in(row, listing(db, r"\dt", "Schema", "Name", "Type"))
    expect(listing(db, rf"\dt {db.table[:-2]}*", "Schema", "Name", "Type"), [row])


def test_describes_table(db: Target) -> None:
    db.create("id bigint NOT NULL, code varchar(8), amount numeric(10,2), seen timestamptz, tags text[]")
    wanted = [
        ("id", "bigint", "not null"),
        ("code", "character varying(8)", ""),
        ("amount", "numeric(10,2)", ""),
        ("seen", "timestamp with time zone", ""),
        ("tags", "text[]", ""),
    ]
    expect(listing(db, rf"\d {db.table}", "Column", "Type", "Nullable"), wanted)


def test_describes_new_column_and_comment(db: Target) -> None:
    db.create()
    db.sql(f"ALTER TABLE {db.table} ADD COLUMN born date")
    db.sql(f"COMMENT ON COLUMN {db.table}.born IS 'first day'")
    wanted = [("id", "integer", ""), ("name", "text", ""), ("born", "date", "first day")]
    expect(listing(db, rf"\d+ {db.table}", "Column", "Type", "Description"), wanted)


def test_copies_csv_in(db: Target) -> None:
    db.create()
    data = 'id,name\n1,"a, ""b""\nc"\n2,\n3,""\n4,naïve\n'
    expect(output(db, "-c", rf"\copy {db.table} FROM pstdin WITH (FORMAT csv, HEADER)", stdin=data), "COPY 4\n")
    expect(db.rows(), [(1, 'a, "b"\nc'), (2, None), (3, ""), (4, "naïve")])


def test_copies_csv_out(db: Target) -> None:
    db.create("id integer, name text, ok boolean", "(1, 'a, \"b\"', true), (2, NULL, false), (3, '', NULL)")
    got = output(db, "-q", "-c", rf"\copy (SELECT * FROM {db.table} ORDER BY id) TO pstdout CSV HEADER")
    expect(got, 'id,name,ok\n1,"a, ""b""",t\n2,,f\n3,"",\n')


def test_runs_many_statements_in_one_message(db: Target) -> None:
    t = db.table
    script = f"""CREATE TABLE {t} (id integer, name text); INSERT INTO {t} VALUES (1, 'a;b'), (2, 'c'), (3, 'd');
        UPDATE {t} SET name = 'e' WHERE id > 1; /* ; */ DELETE FROM {t} WHERE id = 3; -- ;
        SELECT * FROM {t} ORDER BY id; DROP TABLE {t};"""
    wanted = ["CREATE TABLE", "INSERT 0 3", "UPDATE 2", "DELETE 1", "1|a;b", "2|e", "DROP TABLE"]
    expect(output(db, "-At", "-c", script).splitlines(), wanted)


def test_single_transaction_is_all_or_nothing(db: Target) -> None:
    db.create()
    inserts = f"INSERT INTO {db.table} VALUES (1, 'a');\nINSERT INTO {db.table} VALUES (2, 'b');\n"
    expect(run(db, "-1", "-f", "-", stdin=f"{inserts}SELECT nope FROM {db.table};\n").returncode, 3)
    expect(db.rows(), [])
    output(db, "-1", "-f", "-", stdin=inserts)
    expect(db.rows(), [(1, "a"), (2, "b")])


def test_stops_on_error_with_sqlstate(db: Target) -> None:
    db.create("id integer NOT NULL")
    for statement, state in [
        (f"SELECT * FROM {db.table}_absent", "42P01"),
        (f"SELECT nope FROM {db.table}", "42703"),
        ("SELEC 1", "42601"),
        (f"CREATE TABLE {db.table} (id integer)", "42P07"),
        (f"INSERT INTO {db.table} VALUES (NULL)", "23502"),
    ]:
        done = run(db, "-At", "-v", "VERBOSITY=sqlstate", stdin=f"SELECT 1;\n{statement};\nSELECT 2;\n")
        expect((done.returncode, done.stdout, done.stderr.split()[-2:]), (3, "1\n", ["ERROR:", state]))
