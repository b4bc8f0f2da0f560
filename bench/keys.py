"""What an enforced key costs the writers of a table with ten million rows."""

import itertools
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

from measure import check_same, seconds
from servers import Server, levee, postgres_program

ROWS, LOAD, INSERTS = 10_000_000, 1_000_000, 500
CLIENTS, CLIENT_INSERTS, ROUNDS = 32, 1000, 3
# The key of the nth row. Multiplying by a unit of this prime scatters the keys, and repeats none.
ORDERS = {"rising": "{}", "random": "({}) * 48271 % 2147483647 * 48271 % 2147483647"}
KEYS = {"plain": "", "keyed": ", PRIMARY KEY (id) ENFORCED"}


def load(server: Server, table: str, order: str, first: int, count: int) -> float:
    key = ORDERS[order].format("n::bigint")
    rows = f"SELECT {key}, n % 1000, 'event ' || n FROM generate_series({first}, {first + count - 1}) AS s(n)"
    return seconds(server.sql, f"INSERT INTO {table} {rows}")


def pgbench(server: Server, table: str, order: str, first: int, clients: int, each: int) -> float:
    """Seconds for each insert, with the clients' times overlapping."""
    key = ORDERS[order].format(f":n * {clients} + :client_id + {first}")
    script = f"\\set id {key}\n\\set n :n + 1\nINSERT INTO {table} VALUES (:id, 1, 'an event');\n"
    flags = ["--no-vacuum", "--file=-", f"--client={clients}", f"--transactions={each}", "--define=n=0"]
    command = [postgres_program("pgbench"), *flags, server.dsn]
    report = subprocess.run(command, input=script, text=True, capture_output=True, check=True).stdout
    return 1 / float(report.split("tps = ")[1].split()[0])


def run(folder: Path) -> None:
    print("| Keys | Work | Without a key | With it | Times as long |\n|---|---|---|---|---|")
    for order in ORDERS:
        times: dict[tuple[str, str], list[float]] = defaultdict(list)
        with levee(folder / order) as server:
            for table, key in KEYS.items():
                server.sql(f"CREATE TABLE {table} (id BIGINT NOT NULL, kind BIGINT, note TEXT{key})")
                for first in range(1, ROWS, LOAD):
                    load(server, table, order, first, LOAD)
            each_round = INSERTS + CLIENTS * CLIENT_INSERTS + LOAD
            for turn, table in itertools.product(range(ROUNDS), KEYS):
                first = ROWS + 1 + turn * each_round
                times["One-row INSERT", table].append(pgbench(server, table, order, first, 1, INSERTS))
                first += INSERTS
                times["32 clients", table].append(pgbench(server, table, order, first, CLIENTS, CLIENT_INSERTS))
                first += CLIENTS * CLIENT_INSERTS
                times["A million rows", table].append(load(server, table, order, first, LOAD))
            total = ROWS + ROUNDS * each_round
            check_same(order, server.sql("SELECT count(*), count(DISTINCT id) FROM keyed"), [(total, total)])
        for work in dict.fromkeys(work for work, _ in times):
            plain, keyed = (statistics.median(times[work, table]) for table in KEYS)
            cells = (
                f"{1 / took:,.0f}/s" if work == "32 clients" else f"{took * 1000:,.2f} ms" for took in (plain, keyed)
            )
            print(f"| {order} | {work} | {' | '.join(cells)} | {keyed / plain:.2f} |", flush=True)
