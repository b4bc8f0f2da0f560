"""What checking rights adds to a one-row statement, in a catalog with many grants."""

import statistics
from pathlib import Path

import psycopg
from measure import seconds
from servers import EVENTS, PASSWORD, levee

ROLES, TABLES = 100, 100

STATEMENTS = ["SELECT * FROM events WHERE id = 1", "INSERT INTO sink VALUES (1, 'an event')"]
SET_UP = [EVENTS, EVENTS.replace("events", "sink"), "INSERT INTO events VALUES (1, 'an event')"]


def grants() -> list[str]:
    """Each role gets each table. The user holds the rights through ten of the roles."""
    roles = [f"role{number}" for number in range(ROLES)]
    return [
        *(EVENTS.replace("events", f"other{number}") for number in range(TABLES - 2)),
        *(f"CREATE ROLE {role}" for role in roles),
        f"GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA main.default TO {', '.join(roles)}",
        f"CREATE USER app PASSWORD '{PASSWORD}' IN ROLE {', '.join(roles[::10])}",
    ]


def run(folder: Path) -> None:
    users = {"LEVEE_USER": "bench", "LEVEE_PASSWORD": PASSWORD}
    with levee(folder / "open") as trusting, levee(folder / "guarded", users) as guarded:
        for statement in SET_UP:
            trusting.sql(statement)
        for statement in SET_UP + grants():
            guarded.sql(statement)
        with psycopg.connect(guarded.dsn, user="app", autocommit=True, prepare_threshold=None) as app:
            for statement in STATEMENTS:
                # The two take turns, so that both see the machine in the same state.
                pairs = [
                    [seconds(client.execute, statement) for client in (trusting.connection, app)] for _ in range(5000)
                ]
                plain, checked = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
                print(
                    f"{statement}: {plain:.3f} ms without users, {checked:.3f} ms with grants ({checked / plain:.3f})"
                )
