"""Draws the paper's figure 2: both schemes' slowdowns against the fast memory's miss rate."""

import sys
from collections.abc import Callable, Sequence
from math import ceil, log10
from xml.etree import ElementTree

import pygal
from pygal.style import Style

from asc.model import paper
from asc.model.analytic import Costs, Scheme, predict
from asc.model.geometry import KIB
from asc.model.machine import Machine

# pygal installs an old-style import finder for its map plug-ins, which makes every failed import
# print a warning.
sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__ != "pygal"]

MEMORY_MISS_RATE = 1e-5
TITLE = "Execution time, protected over plain"
_DECADES, _POINTS_PER_DECADE = 5, 8
_WIDTH, _PANEL_HEIGHT = 720, 380
_SVG = "http://www.w3.org/2000/svg"
_STYLE = Style(
    background="white",
    plot_background="white",
    font_family="sans-serif",
    guide_stroke_color="#cccccc",
    major_guide_stroke_color="#cccccc",
    stroke_width=2,
    stroke_opacity=1,
    colors=("#7fa6c9", "#1f4e79", "#e8a35c", "#a33b0b"),
)

Curves = dict[str, list[tuple[float, Costs]]]


def curves(machines: Sequence[Machine]) -> Curves:
    """Returns each scheme's costs at rising miss rates of the fast memory.

    The rates start at main memory's, since every miss there is also a miss in the fast memory.
    """
    steps = range(_DECADES * _POINTS_PER_DECADE + 1)
    rates = [MEMORY_MISS_RATE * 10 ** (step / _POINTS_PER_DECADE) for step in steps]
    return {
        f"{scheme}, {machine.geometry.page_size // KIB}K pages": [
            (rate, predict(machine, paper.workload(MEMORY_MISS_RATE, rate, rate))[scheme])
            for rate in rates
        ]
        for scheme in Scheme
        for machine in machines
    }


def _panel(title: str, ratio: Callable[[Costs], float], lines: Curves) -> ElementTree.Element:
    chart = pygal.XY(
        title=title,
        x_title="miss rate in the fast memory",
        width=_WIDTH,
        height=_PANEL_HEIGHT,
        style=_STYLE,
        show_dots=False,
        show_x_guides=True,
        # By default the picture would load a script from the web.
        js=(),
    )
    # The chart plots logarithms on linear axes, to get one tick for each power of ten.
    highest = 1.0
    for name, points in lines.items():
        chart.add(name, [(log10(rate), log10(ratio(costs))) for rate, costs in points])
        highest = max(highest, *(log10(ratio(costs)) for _, costs in points))
    chart.x_labels = _decades(-_DECADES, 0)
    chart.y_labels = _decades(0, ceil(highest))
    panel = ElementTree.fromstring(chart.render())
    for definitions in panel.iter(f"{{{_SVG}}}defs"):
        for script in definitions.findall(f"{{{_SVG}}}script"):
            definitions.remove(script)
    return panel


def _decades(first: int, last: int) -> list[dict[str, object]]:
    return [{"value": power, "label": f"{10.0**power:g}"} for power in range(first, last + 1)]


def draw(machines: Sequence[Machine]) -> bytes:
    lines = curves(machines)
    panels = (
        _panel(TITLE, lambda costs: costs.slowdown, lines),
        _panel("The same without the disk", lambda costs: costs.workload_ratio, lines),
    )
    ElementTree.register_namespace("", _SVG)
    figure = ElementTree.Element(
        f"{{{_SVG}}}svg", viewBox=f"0 0 {_WIDTH} {len(panels) * _PANEL_HEIGHT}", width=str(_WIDTH)
    )
    for index, panel in enumerate(panels):
        place = {"y": index * _PANEL_HEIGHT, "width": _WIDTH, "height": _PANEL_HEIGHT}
        panel.attrib |= {name: str(value) for name, value in place.items()}
        figure.append(panel)
    return bytes(ElementTree.tostring(figure, encoding="utf-8"))
