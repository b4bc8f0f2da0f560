"""Levee and PostgreSQL as processes, both with fsync on, and Postgres's own clients."""

import getpass
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import psycopg
from measure import HOME, REPOSITORY, Rows

PASSWORD = "benchmark"
EVENTS = "CREATE TABLE events (id BIGINT, note TEXT)"
INSERT = "\\set id random(1, 1000000000)\nINSERT INTO events VALUES (:id, 'an event');\n"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def postgres_program(name: str) -> str:
    """Debian keeps the server's programs off the path."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


class Server:
    def __init__(self, process: "subprocess.Popen[bytes]", port: int) -> None:
        self.process, self.dsn = process, f"host=127.0.0.1 port={port} user=bench password={PASSWORD} dbname=postgres"
        while process.poll() is None:
            try:
                self.connection = psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None)
                return
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise SystemExit(f"{process.args!r} did not start")

    def sql(self, statement: str) -> Rows:
        cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else []

    def psql(self, command: str, stdin: Path | None = None, output: Path | None = None) -> None:
        flags = ["--no-psqlrc", "--no-align", "--tuples-only", "--output", str(output or os.devnull)]
        with open(stdin or os.devnull) as source:
            subprocess.run([postgres_program("psql"), *flags, "--command", command, self.dsn], stdin=source, check=True)

    def insert_rate(self, clients: int, duration: int) -> float:
        """One-row INSERTs into `events` a second. Each that pgbench counts must be there afterwards."""
        before = self.sql("SELECT count(*) FROM events")[0][0]
        command = [postgres_program("pgbench"), "--no-vacuum", "--file=-", f"--client={clients}", f"--time={duration}"]
        report = subprocess.check_output([*command, self.dsn], input=INSERT, text=True)
        count, rate = (re.findall(pattern, report)[0] for pattern in [r"processed: (\d+)", r"tps = ([\d.]+)"])
        if self.sql("SELECT count(*) FROM events")[0][0] != before + int(count):
            raise SystemExit(f"pgbench counted {count} rows, and the table differs")
        return float(rate)

    def megabytes(self, measure: str = "VmRSS") -> int:
        """Resident memory: `VmRSS` now, or `VmHWM` at its peak."""
        return int(re.findall(rf"{measure}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) // 1024

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        # After SIGTERM, PostgreSQL would wait for the connections that DuckDB keeps in its pool.
        self.process.send_signal(signal.SIGINT)
        self.process.wait()


def levee(warehouse: Path | str, variables: Mapping[str, str] | None = None) -> Server:
    program, port = os.environ.get("LEVEE_BIN", REPOSITORY / "target/release/levee"), free_port()
    flags = [
        f"--warehouse={warehouse}",
        f"--listen=127.0.0.1:{port}",
        f"--allow-location={HOME / 'data'}",
        "--log=warn",
    ]
    return Server(subprocess.Popen([program, "serve", *flags], stdout=subprocess.DEVNULL, env=variables or {}), port)


@contextmanager
def cluster(warehouse: Path, workers: int) -> Iterator[Server]:
    """A coordinator that spreads every plan over its workers."""
    peers, secret = [f"127.0.0.1:{free_port()}" for _ in range(workers)], {"LEVEE_CLUSTER_SECRET": "for the benchmark"}
    with ExitStack() as running:
        for peer in peers:
            running.enter_context(levee(warehouse, secret | {"LEVEE_CLUSTER_LISTEN": peer}))
        settings = secret | {"LEVEE_CLUSTER_PEER": ",".join(peers), "LEVEE_CLUSTER_THRESHOLD_MB": "0"}
        coordinator = running.enter_context(levee(warehouse, settings))
        time.sleep(1)
        yield coordinator


def postgres(folder: Path) -> Server:
    user, port = "postgres" if os.geteuid() == 0 else getpass.getuser(), free_port()
    folder.mkdir()
    shutil.chown(folder, user)
    create = [postgres_program("initdb"), "--pgdata=.", "--username=bench", "--auth=trust", "--encoding=UTF8"]
    subprocess.run(create, user=user, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    serve = [postgres_program("postgres"), "-D.", f"-p{port}", "-k.", "--timezone=UTC"]
    return Server(subprocess.Popen(serve, user=user, cwd=folder, stderr=subprocess.DEVNULL), port)
