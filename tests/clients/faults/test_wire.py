"""The wire. Each expected answer is PostgreSQL 15's, but for the TLS cancel."""

from __future__ import annotations

import datetime as dt
import struct
import subprocess
import time

import psycopg
from kit import Levee, refusal, rows
from messages import COPY_DONE, FLUSH, SYNC, Raw, bind, execute, message, parse, query


def certificate(server, *options):
    key, chain = (f"{server.scratch.name}/{name}.pem" for name in ("key", "chain"))
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-subj",
        "/CN=localhost",
        "-newkey",
        "rsa:2048",
        "-keyout",
        key,
        "-out",
        chain,
    ]
    subprocess.run([*command, *options], check=True, capture_output=True)
    server.variables |= {"LEVEE_TLS_CERTIFICATE": chain, "LEVEE_TLS_KEY": key, "LEVEE_PASSWORD": "secret"}
    return server


def test_cancel_under_tls_ends_cleanly():
    """libpq 17 and later cancel under TLS, and take an end without close_notify for a failure."""
    with certificate(Levee()) as server, psycopg.connect(server.dsn, password="secret", sslmode="require") as db:
        db.cancel_safe()


def test_jdbc_connects_from_a_zone_that_is_an_offset():
    """A JVM in GMT+08:00 sends this at start-up, with POSIX's sign."""
    with Levee() as server:
        client = Raw(server.port, TimeZone="GMT-08:00")
        assert client.greeting[-1] == "Z:I", client.error


def test_interval_and_time_parameters():
    with Levee() as server, server.connect() as db:
        assert rows(db, "SELECT now() - %t < now(), %t::text", dt.timedelta(days=1), dt.time(1)) == [(True, "01:00:00")]


def test_rollback_to_savepoint_closes_later_cursors():
    with Levee() as server, server.connect() as db:
        db.execute("CREATE TABLE t (id INT)")
        db.execute("BEGIN; SAVEPOINT a; INSERT INTO t VALUES (9); DECLARE c CURSOR FOR SELECT id FROM t; ROLLBACK TO a")
        try:
            fetched = rows(db, "FETCH ALL FROM c")
        except psycopg.errors.InvalidCursorName:
            return
        raise AssertionError(f"the cursor gives the rows that were rolled back: {fetched}")


def test_everything_is_skipped_until_sync_after_an_error():
    with Levee() as server, server.connect() as db:
        db.execute("CREATE TABLE t (id INT)")
        client = Raw(server.port)
        client.send(parse("SELEC"), query(b"SELECT '\xff'"), parse("INSERT INTO t VALUES (1)"), bind(), execute(), SYNC)
        time.sleep(2)
        assert rows(db, "SELECT id FROM t") == [], "a statement of the failed batch was committed"


def test_failed_parse_ends_the_unnamed_statement():
    with Levee() as server:
        client = Raw(server.port)
        client.send(parse("SELECT 1"), SYNC)
        client.send(parse("SELEC"), SYNC)
        answers = client.send(bind(), execute(), SYNC)
        assert answers == ["ERROR:26000", "Z:I"], f"the statement before it ran: {answers}"


def test_named_portal_is_not_replaced():
    with Levee() as server:
        answers = Raw(server.port).send(parse("SELECT 1"), bind("p"), bind("p"), SYNC)
        assert "ERROR:42P03" in answers, answers


def test_nul_in_a_column_name_does_not_break_the_message():
    with Levee() as server, server.connect() as db:
        (server.external("in") / "a.json").write_text('{"a\\u0000b": 1, "c": 2}\n')
        error = refusal(db, "SELECT * FROM read_files('external/in/a.json')")
        assert error is None or error.sqlstate, error


def test_binary_copy_refuses_a_negative_length():
    with Levee() as server:
        client = Raw(server.port)
        client.send(query("CREATE TABLE t (id INT)"))
        client.send(query("COPY t FROM STDIN BINARY"), until="G")
        answers = client.send(
            message("d", b"PGCOPY\n\xff\r\n\0" + bytes(8) + struct.pack("!hih", 1, -5, -1)), COPY_DONE
        )
        assert answers[0] == "ERROR:22P04", answers


def test_login_under_a_pss_certificate():
    with certificate(Levee(), "-sigopt", "rsa_padding_mode:pss", "-sha384") as server:
        psycopg.connect(server.dsn, password="secret", sslmode="require").close()


def test_direct_tls():
    """New in Postgres 17."""
    with certificate(Levee()) as server:
        psycopg.connect(server.dsn, password="secret", sslmode="require", sslnegotiation="direct").close()


def test_lone_statement_is_alone_when_a_flush_precedes_the_sync():
    """pg8000 sends Execute, Flush, Sync. Any driver's Sync may also come in a later packet."""
    with Levee() as server:
        client = Raw(server.port)
        client.send(query("CREATE TABLE t (id INT)"))
        answers = client.send(parse("VACUUM t"), bind(), execute(), FLUSH, SYNC)
        assert answers == ["1", "2", "C:VACUUM", "Z:I"], answers


def test_copy_reads_back_its_own_timestamps():
    """An offset from before standard time has seconds."""
    with Levee() as server, server.connect() as db:
        db.execute("SET TimeZone = 'America/New_York'")
        db.execute("CREATE TABLE t AS SELECT CAST('1800-01-01 00:00:00+00' AS TIMESTAMP) AS at")
        with db.cursor().copy("COPY t TO STDOUT") as out:
            data = b"".join(map(bytes, out))
        with db.cursor().copy("COPY t FROM STDIN") as back:
            back.write(data)


def test_float_parameter_out_of_range_is_refused():
    with Levee() as server:
        answers = Raw(server.port).send(parse("SELECT $1", oids=[700]), bind(values=[b"1e40"]), execute(), SYNC)
        assert any(answer.startswith("ERROR") for answer in answers), answers
