"""Some chains merged into trees, with each stretch that doesn't branch in one box."""

from collections import defaultdict
from dataclasses import dataclass, field

from asc.explain.call_chains import Chains, Step, Way

# Deeper than this, a tree fits no screen, so it goes on in a tree of its own.
_MAX_DEPTH = 12


@dataclass
class Box:
    steps: list[Step]
    ways: list[Way]  # that end in the last of those
    children: list["Box"] = field(default_factory=list)


def call_graph(chains: Chains, ways: list[Way]) -> list[Box]:
    following: dict[int | None, dict[int, None]] = defaultdict(dict)
    ends: dict[int | None, list[Way]] = defaultdict(list)
    # The program's own code comes first, since that is what its reader knows.
    for way in sorted(ways, key=lambda way: -chains.own_steps(way)):
        indexes = chains.indexes(way.link)
        ends[way.link].append(way)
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
