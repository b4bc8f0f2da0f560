"""Timing work, and checking that answers agree."""

import math
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
HOME = REPOSITORY / "target/bench"

Rows = Sequence[Sequence[Any]]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def median(work: Callable[[Any], object], inputs: Iterable[object]) -> float:
    return statistics.median(seconds(work, each) for each in inputs)


def durable_file_seconds(folder: Path) -> float:
    """The floor for any commit: write a file, sync it, name it, and sync its folder."""

    def create(number: int) -> None:
        with (folder / "hidden").open("wb", buffering=0) as file:
            file.write(b"x" * 1000)
            os.fsync(file.fileno())
        os.link(folder / "hidden", folder / f"floor{number}")
        os.unlink(folder / "hidden")
        directory = os.open(folder, os.O_RDONLY)
        os.fsync(directory)
        os.close(directory)

    return median(create, range(400))


def check_same(what: str, got: Rows, wanted: Rows) -> None:
    """Engines round a quotient at different places, so numbers need agree only to about six decimals."""

    def same(one: object, other: object) -> bool:
        if isinstance(one, Decimal | float) and isinstance(other, Decimal | float):
            return math.isclose(one, other, rel_tol=1e-12, abs_tol=2e-6)
        return one == other

    if len(got) != len(wanted):
        raise SystemExit(f"{what}: {len(got)} rows, and not {len(wanted)}")
    for row, other in zip(got, wanted, strict=True):
        if not all(same(*pair) for pair in zip(row, other, strict=True)):
            raise SystemExit(f"{what}: {row} differs from {other}")
