"""TPC-DS's 99 queries at scale 0.1, in DuckDB's wording. This checks their answers, and says how long they take."""

from pathlib import Path

import duckdb
from duckdb_extensions import import_extension
from lakes import Levee
from measure import check_same, seconds
from servers import levee, literal


def run(folder: Path) -> None:
    duck, took = duckdb.connect(), 0.0
    import_extension("tpcds", con=duck)
    duck.execute("LOAD tpcds; CALL dsdgen(sf = 0.1)")
    with levee(folder / "levee") as server:
        lake = Levee(server)
        for (table,) in duck.execute("SHOW TABLES").fetchall():
            file = folder / "levee" / "external" / f"{table}.parquet"
            file.parent.mkdir(exist_ok=True)
            duck.execute(f"COPY {table} TO {literal(file)}")
            lake.load(table, file)
        # As in Postgres and in Levee's default dialect.
        duck.execute("SET integer_division = true; SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
        for number, query in duck.execute("FROM tpcds_queries()").fetchall():
            check_same(f"query {number}", lake.sql(query), duck.execute(query).fetchall())
            took += seconds(lake.sql, query)
    print(f"All 99 answers agree, and take {took:.1f} s.")
