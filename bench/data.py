"""The benchmark's files. Each is made once, and kept under target/bench/data."""

import subprocess
from pathlib import Path

import duckdb
from measure import HOME
from servers import literal

CHANGES = """
    WITH picked AS (FROM read_parquet($lineitem) WHERE hash(l_orderkey, l_linenumber) % 100 = 0)
    SELECT * REPLACE ((l_quantity + 1)::DECIMAL(15,2) AS l_quantity), 'updated' AS l_note FROM picked
    UNION ALL
    SELECT * REPLACE (-l_orderkey AS l_orderkey), 'new' FROM picked WHERE hash(l_partkey) % 10 = 0
"""
TEXT_ROWS = {"csv": 7_900_000, "json": 2_800_000}
NUMBERED = "SELECT *, row_number() OVER () AS n FROM read_parquet([$lineitem, $lineitem])"
BAD = """REPLACE (if(n % 200 = 0, 'none', l_shipdate::TEXT) AS l_shipdate,
                  if(n % 200 = 100, -l_linenumber, l_linenumber) AS l_linenumber)"""
SALES_COLUMNS = "id BIGINT, customer TEXT, quantity INT, amount DECIMAL(12,2), day DATE, at TIMESTAMP WITHOUT TIME ZONE"
SALES = """
    SELECT n, 'customer ' || hash(n) % 50000, hash(n, 1) % 100, (hash(n, 2) % 10000000 / 100)::DECIMAL(12,2),
           DATE '2020-01-01' + (hash(n, 3) % 2000)::INT, TIMESTAMP '2020-01-01' + to_seconds(n * 97)
    FROM range(1000000) numbers(n)
"""


duckdb.execute("SET enable_progress_bar = false")


def tpch(table: str, scale: int = 1) -> Path:
    file = HOME / f"data/scale{scale}/{table}.parquet"
    if not file.exists():
        flags = [f"--scale-factor={scale}", f"--tables={table}", f"--output-dir={file.parent}"]
        subprocess.run(["tpchgen-cli", "parquet", *flags], check=True, stderr=subprocess.DEVNULL)
    return file


def changes(scale: int = 1) -> Path:
    """A hundredth of lineitem updated, from all over it; a thousandth new; and a new column."""
    lineitem = tpch("lineitem", scale)
    file = lineitem.with_name("changes.parquet")
    if not file.exists():
        duckdb.execute(f"COPY ({CHANGES}) TO {literal(file)}", {"lineitem": str(lineitem)})
    return file


def sales() -> Path:
    """A million rows of CSV."""
    file = HOME / "data/sales.csv"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        duckdb.execute(f"COPY ({SALES}) TO {literal(file)} (HEADER false)")
    return file


def lineitem_as_text(ending: str, has_bad_rows: bool = False) -> Path:
    """A gigabyte of lineitem's rows as `csv` or `json`. Every hundredth may be bad, by its type or by a constraint."""
    file = HOME / f"data/text/{'bad' if has_bad_rows else 'clean'}.{ending}"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        rows = f"SELECT * EXCLUDE (n) {BAD if has_bad_rows else ''} FROM ({NUMBERED}) WHERE n <= {TEXT_ROWS[ending]}"
        duckdb.execute(f"COPY ({rows}) TO {literal(file)}", {"lineitem": str(tpch("lineitem"))})
    return file
