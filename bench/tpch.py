"""TPC-H's 22 queries in DuckDB's wording: on one Levee, on three workers, and on DuckLake."""

from pathlib import Path

import data
from lakes import DuckLake, Lake, Levee
from measure import check_same, median, seconds
from servers import cluster, levee

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]


def loaded(folder: Path, scale: int) -> DuckLake:
    """Loads the tables into DuckLake, and into a warehouse in `levee`."""
    with levee(folder / "levee") as server:
        duck = DuckLake(folder / "duck")
        for table in TABLES:
            for lake in (Levee(server), duck):
                lake.load(table, data.tpch(table, scale))
    return duck


def compare(folder: Path, duck: DuckLake, others: dict[str, Lake]) -> None:
    """A first run is that of a server which has just started, and so has nothing in its caches."""
    totals: dict[str, float] = {}
    with levee(folder / "levee") as server:
        for number, query in duck.sql("FROM tpch_queries()"):
            wanted, lakes = duck.sql(query), {"Levee": Levee(server), **others}
            with levee(folder / "levee") as new:
                times = {"Levee's first run": seconds(new.sql, query)}
            for lake in lakes.values():
                check_same(f"query {number}", lake.sql(query), wanted)
            times |= {name: median(lake.sql, [query] * 3) for name, lake in (lakes | {"DuckLake": duck}).items()}
            totals = {name: totals.get(name, 0) + time for name, time in times.items()}
            print(f"query {number:2}:", ", ".join(f"{name} {time * 1000:4.0f} ms" for name, time in times.items()))
        print("All 22 answers agree.", ", ".join(f"{name} {total:.2f} s" for name, total in totals.items()))
        print(f"Levee took at most {server.megabytes('VmHWM')} MB")


def run(folder: Path) -> None:
    duck = loaded(folder, 1)
    with cluster(folder / "levee", 3) as coordinator:
        for number, query in duck.sql("FROM tpch_queries()"):
            if "DistributedExec" not in (plan := coordinator.sql(f"EXPLAIN {query}")[0][0]):
                raise SystemExit(f"query {number} is not spread: {plan}")
        compare(folder, duck, {"three workers": Levee(coordinator)})


def at_scale_10(folder: Path) -> None:
    compare(folder, loaded(folder, 10), {})
