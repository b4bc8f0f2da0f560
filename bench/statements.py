"""What a statement costs apart from its data: a simple one, and how that grows with the statement's size."""

from collections.abc import Callable
from pathlib import Path

from measure import median
from servers import EVENTS, Server, levee


def listed(count: int, item: Callable[[int], str], separator: str = ", ") -> str:
    return separator.join(map(item, range(count)))


# Each is measured at this size, and at ten times that.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "Rows of INSERT … VALUES": (10_000, lambda size: "INSERT INTO sink VALUES " + listed(size, "({}, 'a')".format)),
    "Rows of VALUES in a query": (
        10_000,
        lambda size: f"SELECT count(col2) FROM (VALUES {listed(size, '({0}, {0}.5)'.format)}) v",
    ),
    "Items of IN": (10_000, lambda size: f"SELECT * FROM events WHERE id IN ({listed(size, str)})"),
    "Computed columns": (150, lambda size: f"SELECT {listed(size, 'id + {}'.format)} FROM events"),
    "Columns of a table": (150, lambda size: f"SELECT * FROM wide_{size} WHERE c1 = 1"),
    "Arms of UNION ALL": (
        40,
        lambda size: listed(size, "SELECT id, {} FROM events".format, " UNION ALL "),
    ),
}


def milliseconds(server: Server, statement: str, times: int) -> float:
    """The client reads no value, so this is the server's time."""

    def send(text: str) -> None:
        if message := server.connection.pgconn.exec_(text.encode()).error_message:
            raise SystemExit(message.decode())

    return median(send, [statement] * times) * 1000


def measure(server: Server) -> None:
    for statement in [EVENTS, EVENTS.replace("events", "sink"), "INSERT INTO events VALUES (1, 'an event')"]:
        server.sql(statement)
    for size in (150, 1500):
        server.sql(f"CREATE TABLE wide_{size} AS SELECT {listed(size, '{0} AS c{0}'.format)}")
    for statement in ["SELECT 1", "SELECT * FROM events WHERE id = 1", "INSERT INTO sink VALUES (1, 'an event')"]:
        print(f"{statement}: {milliseconds(server, statement, 1000):.3f} ms")
    for name, (size, write) in SHAPES.items():
        small, large = (milliseconds(server, write(count), 7) for count in (size, size * 10))
        print(f"{name}: {size:,} take {small:.1f} ms, and ten times as many {large:.1f} ms ({large / small:.1f} times)")


def run(folder: Path) -> None:
    with levee(folder / "levee") as server:
        measure(server)
