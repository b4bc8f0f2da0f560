"""A wide and a nested table after a hundred changes of schema, beside the same rows written under the last one."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import check_same, seconds
from servers import Server, levee

CHANGES, ROWS, ROUNDS = 100, 200_000, 15
PROPERTIES = "TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = true)"


def numbers(count: int, spelled: Callable[[str, str], str]) -> str:
    return ", ".join(spelled(f"c{number}", f"(id * {number + 1} % 1000)::INT") for number in range(count))


def changes(parent: str) -> Iterator[str]:
    """They add, widen, rename and drop in turn."""
    for number in itertools.count(0, 3):
        yield f"ADD COLUMN {parent}added{number} INT"
        yield f"ALTER COLUMN {parent}c{number} TYPE BIGINT"
        yield f"RENAME COLUMN {parent}c{number + 1} TO renamed{number}"
        yield f"DROP COLUMN {parent}c{number + 2}"


def members(parent: str, count: int) -> str:
    """An aggregate of each kind of column that the changes leave."""
    kinds = [f"sum({parent}c{n}), sum({parent}renamed{n}), count({parent}added{n})" for n in range(0, count, 3)]
    return ", ".join(kinds)


STRUCT = "named_struct(" + numbers(100, "'{}', {}".format) + ")"
# Each table's columns, where its changes are made, and its queries.
TABLES = {
    "wide": (numbers(1000, "{1} AS {0}".format), "", [members("", 3), members("", 75)]),
    "nested": (
        f"named_struct('inner', {STRUCT}, 'list', array(id, id)) AS s",
        "s.`inner`.",
        [members("s.`inner`.", 75)],
    ),
}


def measure(server: Server, name: str) -> None:
    columns, parent, queries = TABLES[name]
    server.sql(f"CREATE TABLE {name} {PROPERTIES} AS SELECT {columns} FROM range({ROWS})")
    for change in itertools.islice(changes(parent), CHANGES):
        server.sql(f"ALTER TABLE {name} {change}")
    server.sql(f"CREATE TABLE {name}_fresh {PROPERTIES} AS SELECT * FROM {name}")
    for query in queries:
        both = [f"SELECT {query} FROM {table}" for table in (name, f"{name}_fresh")]
        check_same(name, *map(server.sql, both))
        rounds = [[seconds(server.sql, each) for each in both] for _ in range(ROUNDS)]
        changed, fresh = (sorted(times)[ROUNDS // 2] * 1000 for times in zip(*rounds, strict=True))
        values = query.count("(")
        print(f"{name}, {values} aggregates: {changed:.1f} ms changed, {fresh:.1f} ms fresh ({changed / fresh:.2f})")


def run(folder: Path) -> None:
    with levee(folder / "levee") as server:
        for name in TABLES:
            measure(server, name)
