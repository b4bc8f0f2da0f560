"""Conflicts by row, what row tracking costs a MERGE, and what clustering saves a filter."""

import re
import statistics
import subprocess
from pathlib import Path

import data
import psycopg
from measure import check_same, seconds
from servers import Server, levee, literal, postgres_program

VECTORS = "'delta.enableDeletionVectors' = 'true'"
BY_ROWS = f"{VECTORS}, 'delta.enableRowTracking' = 'true'"
CLIENTS, ROWS_EACH, SECONDS, ROUNDS = 32, 10, 15, 5
UPDATE = f"""\\set id :client_id + {CLIENTS} * random(0, {ROWS_EACH - 1})
BEGIN;
UPDATE counters SET n = n + 1 WHERE id = :id;
COMMIT;
"""
MERGE = """
    MERGE INTO {table} t USING (SELECT * EXCEPT (l_note) FROM read_files({changes})) s
    ON t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
"""
# Each keeps a hundredth of the rows, at ten places in its column's range.
FILTERS = {
    "l_partkey": [f"l_partkey BETWEEN {first} AND {first + 1999}" for first in range(9_000, 200_000, 20_000)],
    "l_shipdate": [
        f"l_shipdate BETWEEN DATE '1992-06-01' + {days} AND DATE '1992-06-01' + {days + 23}"
        for days in range(0, 2200, 220)
    ],
}


def updates(server: Server) -> None:
    """pgbench counts a transaction that gets SQLSTATE 40001 as failed."""
    rows = f"SELECT n AS id, 0 AS n FROM generate_series(0, {CLIENTS * ROWS_EACH - 1}) AS s(n)"
    server.sql(f"CREATE TABLE counters TBLPROPERTIES ({BY_ROWS}) AS {rows}")
    command = [postgres_program("pgbench"), "--no-vacuum", "--file=-", f"--client={CLIENTS}", f"--time={SECONDS}"]
    report = subprocess.check_output([*command, server.dsn], input=UPDATE, text=True)
    patterns = [r"processed: (\d+)", r"failed transactions: (\d+)", r"tps = ([\d.]+)"]
    count, failed, rate = (re.findall(pattern, report)[0] for pattern in patterns)
    check_same("updates", server.sql("SELECT count(*), sum(n) FROM counters"), [(CLIENTS * ROWS_EACH, int(count))])
    print(f"{CLIENTS} clients commit {float(rate):,.0f} updates a second, and {failed} fail.", flush=True)


def merges(server: Server, lineitem: str) -> None:
    times: dict[str, list[float]] = {"plain": [], "tracked": []}
    for table, properties in zip(times, [VECTORS, BY_ROWS], strict=True):
        server.sql(f"CREATE TABLE {table} TBLPROPERTIES ({properties}) AS {lineitem}")
    for _ in range(ROUNDS):
        for table, took in times.items():
            took.append(seconds(server.sql, MERGE.format(table=table, changes=literal(data.changes()))))
            server.sql(f"RESTORE {table} TO VERSION AS OF 0")
    plain, tracked = (statistics.median(took) * 1000 for took in times.values())
    print(
        f"A MERGE takes {plain:.0f} ms, and {tracked:.0f} ms with row tracking: {tracked / plain:.2f} times.",
        flush=True,
    )


def rows_read(server: Server, condition: str) -> int:
    """The rows of the row groups that the scan cannot skip."""
    query = f"SELECT count(*), pg_backend_pid() FROM clustered WHERE {condition}"
    [(_, pid)] = server.sql(query)
    with psycopg.connect(server.dsn) as watcher:
        [(read,)] = watcher.execute("SELECT rows_read FROM pg_stat_activity WHERE pid = %s", [pid]).fetchall()
    return int(read)


def clustering(server: Server, lineitem: str) -> None:
    server.sql(f"CREATE TABLE clustered CLUSTER BY ({', '.join(FILTERS)}) AS {lineitem}")
    took, [(total,)] = seconds(server.sql, "OPTIMIZE clustered"), server.sql("SELECT count(*) FROM clustered")
    check_same("a second OPTIMIZE", server.sql("OPTIMIZE clustered"), [(0, 0)])
    print(f"OPTIMIZE takes {took:.1f} s, and a second one writes nothing.")
    for column, conditions in FILTERS.items():
        shares = [rows_read(server, condition) / total for condition in conditions]
        print(f"A filter on {column} reads {statistics.median(shares):.1%} of the rows, and at most {max(shares):.1%}.")


def run(folder: Path) -> None:
    lineitem = f"SELECT * FROM read_files({literal(data.tpch('lineitem'))})"
    with levee(folder / "warehouse") as server:
        updates(server)
        merges(server, lineitem)
        clustering(server, lineitem)
