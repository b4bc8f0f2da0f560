"""Object stores, against their documented behaviour."""

from __future__ import annotations

import time

import psycopg
from bucket import Bucket
from kit import Levee, refusal, rows


def test_external_store_without_conditional_puts_is_refused():
    """An external table may lie in another store than the warehouse."""
    with Bucket() as bucket:
        bucket.honours_conditions = False
        variables = bucket.variables | {"LEVEE_ALLOW_LOCATION": "s3://b/"}
        with Levee(**variables) as one, Levee(**variables) as two, one.connect() as first, two.connect() as second:
            if refusal(first, "CREATE TABLE t (id INT) LOCATION 's3://b/t'"):
                return
            second.execute("CREATE TABLE t USING DELTA LOCATION 's3://b/t'")
            for db in (first, second):
                db.execute("SELECT * FROM t")
            answered = [n for n, db in [(1, first), (2, second)] if not refusal(db, f"INSERT INTO t VALUES ({n})")]
            with one.restart().connect() as db:
                kept = [n for (n,) in rows(db, "SELECT id FROM t ORDER BY id")]
            assert kept == answered, f"acknowledged {answered}, kept {kept}"


def test_commit_outlasts_two_seconds_of_409():
    """S3 answers 409 while another conditional write of the key is under way, and says to send it again."""
    with Bucket() as bucket, Levee("s3://b/w", **bucket.variables) as server, server.connect() as db:
        db.execute("CREATE TABLE t (id INT)")
        until = time.monotonic() + 2
        is_entry = lambda request, key: request.command == "PUT" and key.endswith(".json")
        bucket.hook = lambda request, key: is_entry(request, key) and time.monotonic() < until and request.answer(409)
        db.execute("INSERT INTO t VALUES (1)")


def test_folder_marker_is_not_taken_for_the_file():
    """Hadoop's wasb driver and blobfuse keep an empty object under each folder's own name."""
    with Bucket() as bucket, Levee("s3://b/w", **bucket.variables) as server, server.connect() as db:
        bucket.objects |= {"w/external/in": (b"", time.time()), "w/external/in/a.json": (b'{"id": 1}\n', time.time())}
        db.execute("CREATE TABLE t (id INT)")
        if not refusal(db, "COPY INTO t FROM 'external/in' FILEFORMAT = JSON"):
            assert rows(db, "SELECT id FROM t") == [(1,)], "COPY INTO succeeded, and loaded nothing"


def test_text_file_may_take_over_thirty_seconds_to_load():
    """The store is healthy throughout, and sends a thirty-fifth of the file each second."""
    with Bucket() as bucket, Levee("s3://b/w", **bucket.variables) as server, server.connect() as db:
        data = b"id\n" + b"1234567\n" * 3500
        bucket.objects["w/external/in/a.csv"] = (data, time.time())

        def steadily(request, key):
            if request.command == "GET" and key.endswith(".csv"):
                status, body, headers = request.span(key)
                request.head(status, len(body), **headers)
                for at in range(0, len(body), 800):
                    request.wfile.write(body[at : at + 800])
                    time.sleep(1)
                return True

        bucket.hook = steadily
        assert rows(db, "SELECT count(id) FROM read_files('external/in/a.csv', schema => 'id INT')") == [(3500,)]


def test_starts_on_a_store_without_bulk_delete():
    """OneLake has none, and neither have some S3 look-alikes."""
    with Bucket() as bucket:
        bucket.hook = lambda request, key: request.command == "POST" and request.answer(400)
        try:
            with Levee("s3://b/w", **bucket.variables) as server:
                try:
                    server.connect().close()
                except psycopg.OperationalError:
                    server.process.wait(10)
                    raise AssertionError(server.log.read_text()) from None
        except SystemExit as refused:
            raise AssertionError(str(refused)) from None
