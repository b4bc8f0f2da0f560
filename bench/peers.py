"""Levee beside delta-rs, DuckLake and PostgreSQL, on the same data."""

import filecmp
import os
import random
from pathlib import Path

import crowd
import data
from lakes import SCAN, DeltaRs, DuckLake, Lake, Levee
from measure import HOME, Rows, check_same, median, seconds
from report import Report
from servers import EVENTS, Server, levee, postgres

ROUNDS = 3
MANY = "One-row INSERTs, 32 clients"
ONE = "One-row INSERT, one client"
MERGE = "Evolving MERGE, deletion vectors"
REWRITE = "Evolving MERGE, rewriting files"


def small_writes(report: Report, name: str, lake: Lake) -> None:
    lake.create_events()
    report.add(ONE, name, seconds(lambda: [lake.insert(number) for number in range(400)]) / 400)
    report.add("ADD COLUMN", name, median(lake.add_column, range(50)))
    check_same(name, lake.sql("SELECT count(*) AS n, max(id) AS last FROM events"), [(400, 399)])
    check_same(name, lake.sql("SELECT count(c49) AS n FROM widening"), [(0,)])


def lookups() -> list[str]:
    """TPC-H has the order 1, and each 32nd after it."""
    keys = random.Random(1).sample(range(1, 6_000_000, 32), 100)
    return [f"SELECT * FROM lineitem WHERE l_orderkey = {key} AND l_linenumber = 1" for key in keys]


def large_writes(report: Report, name: str, lake: Lake, merge: str) -> Rows:
    report.add("Load lineitem from Parquet", name, seconds(lake.load, "lineitem", data.tpch("lineitem")))
    os.sync()
    if merge == MERGE:
        report.add("One row of lineitem by its key", name, median(lake.sql, lookups()))
    report.add(merge, name, merged := seconds(lake.merge, data.changes()))
    if name == "delta-rs":
        report.add(REWRITE, name, merged)
    os.sync()
    if merge == MERGE:
        report.add("Scan after that MERGE", name, median(lake.sql, [SCAN] * 5))
    return lake.sql(SCAN)


def over_the_wire(report: Report, name: str, server: Server, output: Path) -> None:
    server.sql(EVENTS)
    report.add(MANY, name, 1 / server.insert_rate(crowd.WRITERS, crowd.SECONDS))
    server.sql(f"CREATE TABLE sales ({data.SALES_COLUMNS})")
    report.add("\\copy a million rows", name, seconds(server.psql, "\\copy sales FROM pstdin CSV", data.sales()))
    report.add("SELECT * of those rows", name, median(server.psql, ["SELECT * FROM sales"] * 3))
    server.psql("SELECT * FROM sales ORDER BY id", output=output)


def one_round(report: Report, folder: Path) -> None:
    with levee(folder / "marked") as marked, levee(folder / "rewritten") as rewritten:
        lakes: dict[str, Lake] = {
            "Levee": Levee(marked),
            "delta-rs": DeltaRs(folder / "delta"),
            "DuckLake": DuckLake(folder / "duck"),
        }
        for name, lake in lakes.items():
            small_writes(report, name, lake)
        wanted = large_writes(report, "Levee", Levee(rewritten, deletion_vectors=False), REWRITE)
        for name, lake in lakes.items():
            check_same(name, large_writes(report, name, lake, MERGE), wanted)
    report.add(MANY, "delta-rs", 1 / crowd.delta_rs(folder / "delta_crowd"))
    report.add(MANY, "DuckLake", 1 / crowd.ducklake(folder / "duck_crowd"))
    with levee(folder / "wire") as server:
        over_the_wire(report, "Levee", server, folder / "ours")
    with postgres(folder / "postgres") as server:
        over_the_wire(report, "PostgreSQL", server, folder / "theirs")
        server.sql("TRUNCATE events")
        report.add(ONE, "PostgreSQL", seconds(lambda: [Levee(server).insert(number) for number in range(400)]) / 400)
    if not filecmp.cmp(folder / "ours", folder / "theirs", shallow=False):
        raise SystemExit("Levee and PostgreSQL print different rows")


def run(folder: Path) -> None:
    report, _ = Report(rates={MANY}), (data.changes(), data.sales())
    for own in [folder / f"round{number}" for number in range(ROUNDS)]:
        own.mkdir()
        os.sync()
        one_round(report, own)
    print(report.table())
    report.chart(HOME / "peers.png")
    print(f"\nThe answers agree. The chart is {HOME / 'peers.png'}")
