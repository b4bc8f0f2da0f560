"""One-row INSERTs into one table by many writers, in the peers that run inside this process."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
from deltalake.exceptions import DeltaError
from lakes import DeltaRs, DuckLake, Lake
from measure import check_same
from servers import EVENTS, postgres

WRITERS = 32
SECONDS = 10


def rate(new_writer: Callable[[], Lake]) -> float:
    """Committed rows a second. A writer whose commit is refused goes on with its next row."""
    writers = [new_writer() for _ in range(WRITERS)]
    start = time.perf_counter()

    def write(writer: Lake) -> int:
        committed = 0
        for number in itertools.takewhile(lambda _: time.perf_counter() < start + SECONDS, itertools.count()):
            with suppress(DeltaError, duckdb.Error):
                writer.insert(number)
                committed += 1
        return committed

    with ThreadPoolExecutor(WRITERS) as pool:
        rows = sum(pool.map(write, writers))
    elapsed = time.perf_counter() - start
    check_same("the writers' rows", new_writer().sql("SELECT count(*) AS n FROM events"), [(rows,)])
    return rows / elapsed


def delta_rs(folder: Path) -> float:
    table = DeltaRs(folder)
    table.create_events()
    return rate(table.another_client)


def ducklake(folder: Path) -> float:
    """With its catalog in PostgreSQL, which is how it is meant to be shared. Each writer is a DuckDB of its own."""
    folder.mkdir()
    with postgres(folder / "catalog") as catalog:
        DuckLake(folder / "data", catalog).sql(EVENTS)
        return rate(lambda: DuckLake(folder / "data", catalog))
