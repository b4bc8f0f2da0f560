"""Loading a gigabyte of CSV and of JSON: beside DuckLake, and with a place for what does not fit."""

import shutil
import statistics
from collections import defaultdict
from pathlib import Path

from data import TEXT_ROWS, lineitem_as_text
from lakes import DuckLake
from measure import check_same, seconds
from servers import Server, levee, literal

ROUNDS, MANY_FILES = 3, 100_000
COLUMNS = """
    l_orderkey BIGINT NOT NULL, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INT, l_quantity DECIMAL(15,2),
    l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2), l_tax DECIMAL(15,2), l_returnflag TEXT, l_linestatus TEXT,
    l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE, l_shipinstruct TEXT, l_shipmode TEXT, l_comment TEXT
"""
TOTALS = "SELECT count(*), sum(l_extendedprice), max(l_shipdate), sum(length(l_comment)) FROM t"
QUARANTINE = "COPY_OPTIONS (quarantine 'bad')"
# Each way's format options, its copy options, and whether its file has bad rows.
WAYS = {
    "Levee": ("", "", False),
    "with a quarantine": ("", QUARANTINE, False),
    "with a rescued column": (", rescuedDataColumn 'rescued'", "", False),
    "with a quarantine, and 1 % bad rows": ("", QUARANTINE, True),
}


def in_levee(server: Server, ending: str, way: str) -> float:
    format_options, copy_options, has_bad_rows = WAYS[way]
    file, first = lineitem_as_text(ending, has_bad_rows), "header" if ending == "csv" else "multiLine"
    server.sql(f"CREATE TABLE t ({COLUMNS}, rescued TEXT, CHECK (l_linenumber > 0))")
    options = f"FORMAT_OPTIONS ({first} 'true'{format_options}) {copy_options}"
    took = seconds(server.sql, f"COPY INTO t FROM {literal(file)} FILEFORMAT = {ending} {options}")
    wanted = TEXT_ROWS[ending] * (99 if has_bad_rows else 100) // 100
    check_same(way, server.sql("SELECT count(*) FROM t"), [(wanted,)])
    return took


def one_round(folder: Path, ending: str, times: dict[str, list[float]]) -> None:
    lake = DuckLake(folder)
    lake.sql(f"CREATE TABLE t ({COLUMNS})")
    times["DuckLake"].append(seconds(lake.sql, f"COPY t FROM {literal(lineitem_as_text(ending))}"))
    for number, (way, (_, _, has_bad_rows)) in enumerate(WAYS.items()):
        with levee(folder / f"levee{number}") as server:
            times[way].append(in_levee(server, ending, way))
            times[f"{way} peak"].append(server.megabytes("VmHWM"))
            if not has_bad_rows:
                check_same(way, server.sql(TOTALS), lake.sql(TOTALS))
    shutil.rmtree(folder)


def one_file_more(warehouse: Path) -> None:
    landed = warehouse / "external/in"
    landed.mkdir(parents=True)
    for number in range(MANY_FILES):
        (landed / f"{number}.csv").write_text(f"{number}\n")
    load = "COPY INTO t BY POSITION FROM 'external/in' FILEFORMAT = CSV"
    with levee(warehouse) as server:
        server.sql("CREATE TABLE t (n INT)")
        first, later = seconds(server.sql, load), []
        for number in range(MANY_FILES, MANY_FILES + ROUNDS):
            (landed / f"{number}.csv").write_text(f"{number}\n")
            later.append(seconds(server.sql, load))
        check_same("the files", server.sql("SELECT count(DISTINCT n), count(*) FROM t"), [(MANY_FILES + ROUNDS,) * 2])
    print(f"\n{MANY_FILES:,} files load in {first:.1f} s, and then one more in {statistics.median(later):.2f} s")


def run(folder: Path) -> None:
    print("| File | Load | Takes | Against Levee's plain load | Peak memory |\n|---|---|---|---|---|")
    for ending in TEXT_ROWS:
        times: dict[str, list[float]] = defaultdict(list)
        lineitem_as_text(ending, has_bad_rows=True)
        size = lineitem_as_text(ending).stat().st_size / 1e9
        for turn in range(ROUNDS):
            one_round(folder / f"{ending}{turn}", ending, times)
        for way in ["DuckLake", *WAYS]:
            took, plain = statistics.median(times[way]), statistics.median(times["Levee"])
            peak = f"{max(times[f'{way} peak']):.0f} MB" if way in WAYS else ""
            print(
                f"| {size:.2f} GB of {ending.upper()} | {way} | {took:.2f} s | {took / plain:.2f}× | {peak} |",
                flush=True,
            )
    one_file_more(folder / "many")
