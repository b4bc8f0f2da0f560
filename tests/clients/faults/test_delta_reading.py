"""Other writers' tables, against PROTOCOL.md and Delta's Spark source."""

from __future__ import annotations

import datetime as dt

from kit import UTC, Levee, refusal, register, rows
from logs import (
    IDS,
    add,
    column,
    commit,
    int96_checkpoint_table,
    metadata,
    protocol,
)


def test_checkpoint_int96_bounds_do_not_wrap():
    """The usual open end of a history table, 9999-12-31, is past what nanoseconds hold."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        int96_checkpoint_table(folder, [dt.datetime(2024, 1, 1, tzinfo=UTC), dt.datetime(9999, 12, 31, tzinfo=UTC)])
        register(db, folder)
        assert len(rows(db, "SELECT id FROM t")) == 2
        found = rows(db, "SELECT id FROM t WHERE valid_to > TIMESTAMP '2026-01-01 00:00:00'")
        deleted = db.execute("DELETE FROM t WHERE valid_to = TIMESTAMP '9999-12-31 00:00:00'").rowcount
        assert (found, deleted) == ([(1,)], 1), f"SELECT found {found}, DELETE removed {deleted}"


def test_id_mode_does_not_match_by_name():
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        mapped = column("x", "integer", **{"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "id"})
        properties = {"delta.columnMapping.mode": "id", "delta.columnMapping.maxColumnId": "1"}
        commit(folder, 0, protocol(2, 5), metadata([mapped], properties), add(folder, IDS))
        register(db, folder)
        assert refusal(db, "SELECT x FROM t") or rows(db, "SELECT count(x) FROM t") == [(0,)], (
            "values from a file without field ids"
        )


def test_idle_variant_shredding_is_readable():
    """Levee lets variantType pass while no column is a variant. Its companion stays after the column is dropped too."""
    with Levee() as server, server.connect() as db:
        folder = server.external("t")
        commit(
            folder,
            0,
            protocol(3, 7, ["variantType", "variantShredding"]),
            metadata([column("id", "integer")]),
            add(folder, IDS),
        )
        register(db, folder)
