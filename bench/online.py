"""Inserts by 32 clients while the table's schema changes ten times a second, and while it does not."""

import itertools
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psycopg
from lakes import DuckLake
from servers import EVENTS, Server, levee, postgres, postgres_program

CLIENTS, SECONDS, ROUNDS = 32, 20, 3
CHANGES_A_SECOND = 10
READER_STARTS, READER_SECONDS = 5, 10
ONLINE = "TBLPROPERTIES ('levee.schemaChanges' = 'online', 'delta.columnMapping.mode' = 'name')"
INSERT = "INSERT INTO events (id, note) VALUES ({}, 'an event');"

Execute = Callable[[str], object]


@dataclass
class Figures:
    rate: float
    slowest: float
    failed: float


def changes() -> Iterator[str]:
    """Each column is added, renamed and dropped. None is one that the inserts name, which only Levee would survive."""
    for number in itertools.count():
        yield f"ALTER TABLE events ADD COLUMN a{number} INT"
        yield f"ALTER TABLE events RENAME COLUMN a{number} TO b{number}"
        yield f"ALTER TABLE events DROP COLUMN b{number}"


@contextmanager
def altering(execute: Execute | None) -> Iterator[list[str]]:
    """Makes changes on time until the block ends, if there is a way to. The list gets those that were made."""
    made: list[str] = []
    ended = threading.Event()

    def alter(execute: Execute) -> None:
        start, waiting = time.perf_counter(), changes()
        change = next(waiting)
        for tick in itertools.count(1):
            if ended.wait(max(0, start + tick / CHANGES_A_SECOND - time.perf_counter())):
                return
            try:
                execute(change)
            except duckdb.TransactionException:
                continue
            made.append(change)
            change = next(waiting)

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(alter, execute)] if execute else []
        yield made
        ended.set()
        for each in running:
            each.result()


def read_for_long(execute: Execute) -> None:
    time.sleep(READER_STARTS)
    execute("BEGIN; SELECT count(*) FROM events")
    time.sleep(READER_SECONDS)
    execute("COMMIT")


def over_the_wire(server: Server, script: str) -> Figures:
    """pgbench logs each transaction's microseconds, or that it has failed."""
    with TemporaryDirectory() as folder, psycopg.connect(server.dsn, autocommit=True) as reader:
        flags = ["--no-vacuum", "--file=-", f"--client={CLIENTS}", f"--time={SECONDS}", "--log"]
        with ThreadPoolExecutor() as pool:
            reading = pool.submit(read_for_long, reader.execute)
            script = f"\\set id random(1, 1000000000)\n{script}\n"
            command = [postgres_program("pgbench"), *flags, server.dsn]
            subprocess.run(command, input=script, text=True, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            reading.result()
        times = [line.split()[2] for log in Path(folder).iterdir() for line in log.read_text().splitlines()]
    done = [int(time) / 1e6 for time in times if time.isdigit()]
    if server.sql("SELECT count(note) FROM events")[0][0] != len(done):
        raise SystemExit(f"pgbench counted {len(done)} rows, and the table differs")
    return Figures(len(done) / SECONDS, max(done), len(times) - len(done))


def in_ducklake(lake: DuckLake) -> Figures:
    end = time.perf_counter() + SECONDS

    def insert(_: int) -> list[float | None]:
        connection = lake.connection.cursor().execute("USE lake")
        times: list[float | None] = []
        while (start := time.perf_counter()) < end:
            try:
                connection.execute(INSERT.format(len(times)))
                times.append(time.perf_counter() - start)
            except duckdb.Error:
                times.append(None)
        return times

    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        reading = pool.submit(read_for_long, lake.connection.cursor().execute("USE lake").execute)
        times = [time for own in pool.map(insert, range(CLIENTS)) for time in own]
        reading.result()
    done = [time for time in times if time is not None]
    return Figures(len(done) / SECONDS, max(done, default=0), len(times) - len(done))


def measure(engine: str, folder: Path, alters: bool) -> tuple[float, ...]:
    """The figures, and how many changes a second were made."""
    if engine == "DuckLake":
        lake = DuckLake(folder)
        lake.sql(EVENTS)
        with altering(lake.connection.cursor().execute("USE lake").execute if alters else None) as made:
            figures = in_ducklake(lake)
    else:
        with postgres(folder) if engine == "PostgreSQL" else levee(folder) as server:
            server.sql(EVENTS if engine == "PostgreSQL" else f"{EVENTS} {ONLINE}")
            insert = INSERT.format(":id")
            script = f"BEGIN;\n{insert}\nCOMMIT;" if engine.endswith("BEGIN") else insert
            with psycopg.connect(server.dsn, autocommit=True) as own, altering(own.execute if alters else None) as made:
                figures = over_the_wire(server, script)
    return *astuple(figures), len(made) / SECONDS


def run(folder: Path) -> None:
    print("| Engine | Changes a second | Inserts a second | Slowest insert | Failed inserts |\n|---|---|---|---|---|")
    for number, engine in enumerate(["Levee", "Levee, after BEGIN", "PostgreSQL", "DuckLake"]):
        rounds: dict[bool, list[tuple[float, ...]]] = {False: [], True: []}
        for turn, alters in itertools.product(range(ROUNDS), rounds):
            rounds[alters].append(measure(engine, folder / f"{number}-{turn}-{alters}", alters))
        for results in rounds.values():
            rate, slowest, _, made = map(statistics.median, zip(*results, strict=True))
            failed = sum(failed for _, _, failed, _ in results)
            print(f"| {engine} | {made:.1f} | {rate:,.0f} | {slowest * 1000:,.0f} ms | {failed:,.0f} |", flush=True)
