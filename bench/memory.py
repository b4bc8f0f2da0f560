"""Whether the memory limit is the server's limit: under many large statements, many tables, and many files."""

import json
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psycopg
from measure import seconds
from servers import Server, levee

LIMIT = {"LEVEE_MEMORY_LIMIT_MB": "512"}
CLIENTS = 60
ROWS = 2_000_000
TABLES = 10_000
FILES = 100_000
COLUMNS = 32
WORK = {
    "sorts": "SELECT max(place) FROM (SELECT row_number() OVER (ORDER BY pad, n) AS place FROM big)",
    "joins": "SELECT count(*) FROM big a JOIN big b ON a.pad = b.pad",
    "loads": "CREATE TABLE copy{client} AS SELECT * FROM big",
}


@contextmanager
def watched(server: Server, what: str) -> Iterator[None]:
    """Meanwhile another connection asks `SELECT 1`, ten times a second."""
    waits: list[float] = []
    done = threading.Event()

    def ask() -> None:
        with psycopg.connect(server.dsn, autocommit=True) as connection:
            while not done.wait(0.1):
                waits.append(seconds(connection.execute, "SELECT 1"))

    asker, start = threading.Thread(target=ask), time.perf_counter()
    asker.start()
    try:
        yield
    finally:
        done.set()
        asker.join()
    took, peak = time.perf_counter() - start, server.megabytes("VmHWM")
    print(f"{what}: {took:.0f} s, at most {peak} MB, SELECT 1 within {max(waits, default=0):.2f} s", flush=True)


def on_clients(server: Server, clients: int, work: Callable[[psycopg.Connection, int], None]) -> None:
    def connected(client: int) -> None:
        with psycopg.connect(server.dsn, autocommit=True, prepare_threshold=None) as connection:
            work(connection, client)

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(connected, range(clients)))


def large_statements(folder: Path) -> None:
    with levee(folder) as server:
        pad = "md5(n::text) || md5((-n)::text) || md5((n * 7)::text)"
        server.sql(f"CREATE TABLE big AS SELECT n, n % 1000 AS k, {pad} AS pad FROM generate_series(1, {ROWS}) n")
    for kinds in [["sorts"], ["joins"], ["loads"], list(WORK)]:

        def work(connection: psycopg.Connection, client: int, kinds: list[str] = kinds) -> None:
            cursor = connection.execute(WORK[kinds[client % len(kinds)]].format(client=client))
            if (cursor.fetchall()[0][0] if cursor.description else cursor.rowcount) != ROWS:
                raise SystemExit("a statement gave a wrong answer")

        shutil.copytree(folder, folder.with_name("copy"))
        with levee(folder.with_name("copy"), LIMIT) as server, watched(server, f"{CLIENTS} {', '.join(kinds)}"):
            on_clients(server, CLIENTS, work)
        shutil.rmtree(folder.with_name("copy"))


def many_tables(folder: Path) -> None:
    def create(connection: psycopg.Connection, client: int) -> None:
        columns = ", ".join(f"{number} AS column_{number}" for number in range(COLUMNS))
        for table in range(client, TABLES, 8):
            connection.execute(f"CREATE TABLE t{table} AS SELECT {columns}")

    with levee(folder, LIMIT) as server, watched(server, f"Creating {TABLES:,} tables"):
        on_clients(server, 8, create)
    with levee(folder, LIMIT) as server, watched(server, "Querying each once"):
        for table in range(TABLES):
            if server.sql(f"SELECT * FROM t{table} WHERE column_7 = 7") != [tuple(range(COLUMNS))]:
                raise SystemExit(f"t{table} gave a wrong answer")


def many_files(folder: Path) -> None:
    """One real file, and a log entry that adds the others. Their bounds rule them out, so they need not exist."""
    values = ", ".join(
        f"-1::bigint AS column_{number}" if number % 2 == 0 else f"'none' AS column_{number}"
        for number in range(COLUMNS)
    )
    with levee(folder) as server:
        server.sql(f"CREATE TABLE wide TBLPROPERTIES ('delta.columnMapping.mode' = 'name') AS SELECT {values}")
    log = next(folder.glob("tables/*/_delta_log"))
    real = next(json.loads(line)["add"] for line in (log / f"{0:020}.json").open() if line.startswith('{"add"'))
    kinds = json.loads(real["stats"])["minValues"]
    with (log / f"{1:020}.json").open("w") as entry:
        for file in range(1, FILES):
            low, high = (
                {name: value if isinstance(kind, int) else f"value {value:012}" for name, kind in kinds.items()}
                for value in (file * 100_000, file * 100_000 + 99_999)
            )
            stats = {"numRecords": 1, "minValues": low, "maxValues": high, "nullCount": dict.fromkeys(kinds, 0)}
            add = real | {"path": f"{file}-{real['path']}", "size": 128 << 20, "stats": json.dumps(stats)}
            print(json.dumps({"add": add}), file=entry)
    for source in ["one log entry", "a checkpoint"]:
        with levee(folder, LIMIT) as server, watched(server, f"{FILES:,} files, from {source}"):
            for number in range(0, COLUMNS, 2):
                if server.sql(f"SELECT column_1 FROM wide WHERE column_{number} < 0") != [("none",)]:
                    raise SystemExit("the wide table gave a wrong answer")
            server.sql(f"ALTER TABLE wide SET TBLPROPERTIES ('delta.checkpointInterval' = 1, 'read' = '{source}')")
            version = server.sql("DESCRIBE HISTORY wide LIMIT 1")[0][0]
            while not (log / f"{version:020}.checkpoint.parquet").exists():
                time.sleep(0.1)


def run(folder: Path) -> None:
    for part in [large_statements, many_tables, many_files]:
        part(folder / part.__name__)
