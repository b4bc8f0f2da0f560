"""Whether cost grows faster than the job: with versions, with files, with time, and with data."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import data
import psycopg
from lakes import Levee
from measure import check_same, median, seconds
from servers import EVENTS, Server, levee


def live_files(server: Server) -> int:
    detail = server.connection.execute("DESCRIBE DETAIL events")
    return int(detail.fetchall()[0][[column.name for column in detail.description or []].index("numFiles")])


def versions_and_files(folder: Path) -> None:
    with levee(folder / "versions") as server:
        print(f"An idle server holds {server.megabytes()} MB")
        lake = Levee(server)
        lake.create_events()
        for start, end in [(0, 100), (200, 100_000)]:
            for number in range(start, end):
                lake.insert(number)
            time.sleep(5)
            query = median(lake.sql, [f"SELECT * FROM events WHERE id = {n}" for n in range(0, end, end // 100)])
            insert = median(lake.insert, range(end, end + 100))
            alter = median(lake.sql, [f"ALTER TABLE events ALTER COLUMN id COMMENT '{n}'" for n in range(100)])
            costs = f"INSERT {insert * 1000:.2f} ms, ALTER {alter * 1000:.2f} ms, a point query {query * 1000:.2f} ms"
            print(f"At {end:,} versions: {costs}; {live_files(server)} files")
    with levee(folder / "files") as server:
        server.sql(
            "CREATE TABLE events PARTITIONED BY (id) AS SELECT n AS id, n AS x FROM generate_series(1, 100000) n"
        )
    for log in ["one log entry", "a checkpoint"]:
        with levee(folder / "files") as server:
            cold = seconds(server.sql, "SELECT * FROM events WHERE x = 77777")
            print(f"The first query of {live_files(server):,} files, from {log}: {cold:.2f} s")
            server.sql("ALTER TABLE events SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
            while not list(folder.glob("files/tables/*/_delta_log/_last_checkpoint")):
                time.sleep(0.1)


def soak(folder: Path) -> None:
    """Beside the writers, two readers keep transactions open in turn, so that the table is never without one."""
    done = threading.Event()

    def read(dsn: str) -> None:
        connections = [psycopg.connect(dsn), psycopg.connect(dsn)]
        while not done.wait(0.25):
            connections.reverse()
            connections[0].commit()
            connections[0].execute("SELECT count(*) FROM events")
            connections[0].execute("SELECT * FROM events WHERE id = 0")
        for connection in connections:
            connection.close()

    with levee(folder / "levee", {"LEVEE_MEMORY_LIMIT_MB": "512"}) as server, ThreadPoolExecutor() as pool:
        server.sql(EVENTS)
        reader = pool.submit(read, server.dsn)
        try:
            for minute in range(1, 11):
                rate = server.insert_rate(32, 60)
                state = f"{server.megabytes()} MB, at most {server.megabytes('VmHWM')} MB, {live_files(server)} files"
                print(f"Minute {minute:2}: {rate:,.0f} rows/s, {state}", flush=True)
        finally:
            done.set()
        reader.result()


def large(folder: Path) -> None:
    for scale in [1, 10]:
        lineitem, changes = data.tpch("lineitem", scale), data.changes(scale)
        counts = []
        for vectors in [True, False]:
            with levee(folder / "levee") as server:
                lake = Levee(server, vectors)
                load, merge = seconds(lake.load, "lineitem", lineitem), seconds(lake.merge, changes)
                how, peak = "deletion vectors" if vectors else "rewriting", server.megabytes("VmHWM")
                print(
                    f"Scale {scale:2}: load {load:.2f} s, MERGE by {how} {merge:.2f} s, at most {peak} MB", flush=True
                )
                counts.append(lake.sql("SELECT count(*), count(l_note), sum(l_quantity) FROM lineitem"))
            shutil.rmtree(folder / "levee")
        check_same("the two ways to MERGE", counts[0], counts[1])
