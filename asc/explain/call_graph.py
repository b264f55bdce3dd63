"""Merges call chains into trees for the HTML report. Each unbranched stretch becomes one box."""

from collections import defaultdict
from dataclasses import dataclass, field

from asc.explain.call_chains import Chains, Route, Step

# A deeper tree would fit no screen, so the rest of it is drawn as a separate tree.
_MAX_DEPTH = 12


@dataclass
class Box:
    steps: list[Step]
    routes: list[Route]  # The routes that end in the last step.
    children: list["Box"] = field(default_factory=list)


def call_graph(chains: Chains, routes: list[Route]) -> list[Box]:
    following: dict[int | None, dict[int, None]] = defaultdict(dict)
    ends: dict[int | None, list[Route]] = defaultdict(list)
    # Chains through the program's own code come first, since the reader knows that code best.
    for route in sorted(routes, key=lambda route: -chains.own_steps(route)):
        indexes = chains.indexes(route.link)
        ends[route.link].append(route)
        for before, index in zip([None, *indexes], indexes, strict=False):
            following[before][index] = None

    roots: list[Box] = []
    pending = [(index, roots, 0) for index in following[None]]
    for index, siblings, depth in pending:
        stretch = [index]
        while len(following[index]) == 1 and not ends[index]:
            (index,) = following[index]
            stretch.append(index)
        if depth == _MAX_DEPTH:
            stretch, siblings, depth = chains.indexes(index), roots, 0
        siblings.append(box := Box([*map(chains.step, stretch)], ends[index]))
        pending += ((child, box.children, depth + 1) for child in following[index])
    return roots
