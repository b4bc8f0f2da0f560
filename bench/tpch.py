"""TPC-H's 22 queries at scale 1, in DuckDB's wording: on one Levee, on three workers, and on DuckLake."""

from pathlib import Path

import data
from lakes import DuckLake, Lake, Levee
from measure import check_same, median
from servers import cluster, levee

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]


def run(folder: Path) -> None:
    with levee(folder / "levee") as server, cluster(folder / "levee", 3) as coordinator:
        alone, spread, duck = Levee(server), Levee(coordinator), DuckLake(folder / "duck")
        for table in TABLES:
            alone.load(table, data.tpch(table))
            duck.load(table, data.tpch(table))
        lakes: dict[str, Lake] = {"Levee": alone, "three workers": spread, "DuckLake": duck}
        totals = dict.fromkeys(lakes, 0.0)
        for number, query in duck.sql("FROM tpch_queries()"):
            if "DistributedExec" not in (plan := spread.sql(f"EXPLAIN {query}")[0][0]):
                raise SystemExit(f"query {number} is not spread: {plan}")
            for lake in [alone, spread]:
                check_same(f"query {number}", lake.sql(query), duck.sql(query))
            times = {name: median(lake.sql, [query] * 3) for name, lake in lakes.items()}
            totals = {name: total + times[name] for name, total in totals.items()}
            print(f"query {number:2}:", ", ".join(f"{name} {time * 1000:4.0f} ms" for name, time in times.items()))
    print("All 22 answers agree.", ", ".join(f"{name} {total:.2f} s" for name, total in totals.items()))
