"""A real `levee` process on a free port."""

import os
import subprocess
from pathlib import Path

import psycopg

REPOSITORY = Path(__file__).resolve().parents[2]
LEVEE = os.environ.get("LEVEE_BIN", REPOSITORY / "target/debug/levee")
POSTGRES_PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent


class Server:
    def __init__(self, warehouse, *flags, variables=None, log="warn", stderr=None):
        """It gets no variable of whoever runs the tests."""
        command = [LEVEE, "serve", "--warehouse", warehouse, "--listen", "127.0.0.1:0", "--log", log, *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=variables or {})
        self.process.stdout.readline()
        self.psql = self.process.stdout.readline().split()
        self.port = int(self.psql[self.psql.index("-p") + 1])
        self.dsn = f"host=127.0.0.1 port={self.port} dbname=main user=ada"

    def connect(self, **options):
        return psycopg.connect(self.dsn, autocommit=True, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
