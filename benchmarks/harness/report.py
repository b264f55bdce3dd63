"""Prints tables of overheads, and plots them with their confidence intervals."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click
import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness.overhead import HEADER, Overhead

_INCHES_PER_ROW = 0.26
_ROWS_PER_FRAME = 3


def _draw(tables: Mapping[str, Sequence[Overhead]], output: Path) -> None:
    heights = [len(rows) for rows in tables.values()]
    inches = _INCHES_PER_ROW * (sum(heights) + _ROWS_PER_FRAME * len(heights) + 1)
    figure = Figure(figsize=(8, inches), layout="constrained")
    panels = figure.subplots(len(tables), height_ratios=heights, squeeze=False)[:, 0]
    for panel, (title, rows) in zip(panels, tables.items(), strict=True):
        panel.barh(
            [row.subject for row in rows],
            [row.percent for row in rows],
            xerr=[row.margin for row in rows],
            color="#7fa6c9",
            capsize=3,
        )
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set_title(title, loc="left")
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("overhead in percent, with its 95% interval")
    output.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(output)


def report(tables: Mapping[str, Iterable[Overhead]], picture: Path) -> None:
    """Prints each row as soon as it is measured, and finally draws the plot."""
    measured: dict[str, list[Overhead]] = {}
    for title, rows in tables.items():
        for row in rows:
            if title not in measured:
                click.echo(f"\n{title}\n\n{HEADER}")
            click.echo(row.row())
            measured.setdefault(title, []).append(row)
    _draw(measured, picture)
    click.echo(f"\nThe plot is {picture}")
