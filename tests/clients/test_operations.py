"""What whoever runs a server sees: limits, health, metrics, logs, and a damaged table."""

import json
import re
import socket
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psycopg
import pytest
from server import LEVEE, Server


def test_refuses_a_connection_past_the_limit(tmp_path):
    with Server(tmp_path, "--max-connections", "2") as server, server.connect() as first, server.connect():
        with pytest.raises(psycopg.OperationalError, match="limit of 2 connections"):
            server.connect()
        assert first.execute("SELECT 1").fetchone() == (1,)


def test_lets_go_of_a_client_that_does_not_log_in(tmp_path):
    with (
        Server(tmp_path, "--login-seconds", "1") as server,
        socket.create_connection(("127.0.0.1", server.port)) as idle,
    ):
        assert b"did not log in within 1 seconds" in idle.makefile("rb").read()


def test_health_metrics_and_json_logs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        http = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--http", http, "--log-format", "json"]
    with (tmp_path / "log").open("w") as log, Server(tmp_path / "w", *flags, log="debug", stderr=log) as server:
        one, other = server.connect(), server.connect()
        one.execute("CREATE TABLE t (id INT)")
        one.execute("BEGIN; INSERT INTO t VALUES (1)")
        other.execute("ALTER TABLE t ADD COLUMN x INT")
        with pytest.raises(psycopg.errors.SerializationFailure):
            one.execute("COMMIT")
        text = build_opener(ProxyHandler({})).open(f"http://{http}/metrics").read().decode()
        metrics = dict(re.findall(r"^levee_(\S+) (\S+)$", text, re.MULTILINE))
        wanted = {"connections": "2", "statements_total": "5", "statement_seconds_count": "5", "commits_total": "2"}
        wanted |= {'conflicts_total{class="DELTA_METADATA_CHANGED"}': "1", 'errors_total{sqlstate="40001"}': "1"}
        assert {name: metrics[name] for name in wanted} == wanted
        assert int(metrics['store_requests_total{kind="put"}']) >= 3
        assert subprocess.call([LEVEE, "health", "--http", http]) == 0
    assert subprocess.call([LEVEE, "health", "--http", http]) == 1
    events = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert "DELTA_METADATA_CHANGED" in [event.get("class") for event in events]


@pytest.mark.parametrize("victim", ["_delta_log/*2.json", "_delta_log/*.checkpoint.parquet", "*.parquet"])
def test_a_damaged_table_fails_by_name_and_the_others_are_served(tmp_path, victim):
    with Server(tmp_path) as server, server.connect(row_factory=psycopg.rows.dict_row) as connection:
        connection.execute("CREATE TABLE sound AS SELECT 1 AS id; CREATE TABLE hurt AS SELECT 1 AS id")
        connection.execute("INSERT INTO hurt VALUES (2)")
        connection.execute("INSERT INTO hurt VALUES (3)")
        table = Path(connection.execute("DESCRIBE DETAIL hurt").fetchone()["location"])
    file = next(table.glob(victim), table / f"_delta_log/{1:020}.checkpoint.parquet")
    file.write_bytes(b"PAR1 torn")
    if "checkpoint" in victim:
        # Or the table would be read from its entries.
        (table / f"_delta_log/{0:020}.json").unlink()
    with Server(tmp_path) as server, server.connect() as connection:
        with pytest.raises(psycopg.errors.DataCorrupted, match=re.escape(file.name)):
            connection.execute("SELECT * FROM hurt")
        assert connection.execute("SELECT * FROM sound").fetchall() == [(1,)]
        assert connection.execute("SELECT count(*) FROM pg_tables WHERE schemaname = 'default'").fetchone() == (2,)
        connection.execute("DROP TABLE hurt")
