"""The peers' figures, as a table and as a chart."""

import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = {"Levee": "#1f6fb2", "delta-rs": "#8c8c8c", "DuckLake": "#b0b0b0", "PostgreSQL": "#d0d0d0"}


class Report:
    def __init__(self, rates: set[str]) -> None:
        """`rates` are the works that are shown as a count a second."""
        self.rates = rates
        self.times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, work: str, engine: str, seconds: float) -> None:
        self.times[work][engine].append(seconds)

    def medians(self, work: str) -> dict[str, float]:
        return {engine: statistics.median(self.times[work][engine]) for engine in COLOURS if engine in self.times[work]}

    def spelled(self, work: str, seconds: float) -> str:
        if work in self.rates:
            return f"{float(f'{1 / seconds:.3g}'):,.0f}/s"
        return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"

    def table(self) -> str:
        """Beside each peer stands how many times as fast Levee is."""
        lines = [["Work", *COLOURS], ["---"] * (len(COLOURS) + 1)]
        for work in self.times:
            times = self.medians(work)
            cells = {engine: f"{self.spelled(work, t)} ({t / times['Levee']:.3g}×)" for engine, t in times.items()}
            cells["Levee"] = self.spelled(work, times["Levee"])
            lines.append([work, *(cells.get(engine, "") for engine in COLOURS)])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def chart(self, file: Path) -> None:
        figure = Figure(figsize=(9, 8), layout="constrained")
        for work, axes in zip(self.times, figure.subplots(5, 2).flat, strict=True):
            times = self.medians(work)
            lengths = [1 / time if work in self.rates else time for time in times.values()]
            bars = axes.barh(list(times), lengths, color=[COLOURS[engine] for engine in times])
            axes.bar_label(bars, [self.spelled(work, time) for time in times.values()], padding=3)
            axes.set_title(work, loc="left", fontsize=10, fontweight="bold")
            axes.set(xticks=[], xlim=(0, max(lengths) * 1.35), ylim=(3.5, -0.5), frame_on=False)
            axes.tick_params(length=0)
        figure.savefig(file, dpi=90)
