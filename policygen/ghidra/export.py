"""What the script says about one function."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Failure:
    """The decompiler gave up on this function, and goes on with the others."""

    message: str


@dataclass(frozen=True)
class Switch:
    table: int  # or the jump's own address, where it computes its targets with no table
    targets: frozenset[int]


@dataclass(frozen=True)
class Outline:
    """Of a function's real code, and whatever it runs on into."""

    switches: dict[int, Switch]  # by jump
    callees: dict[int, int]  # the function that each call goes to, where that is known


@dataclass(frozen=True, slots=True)
class Node:
    """One value in the decompiler's SSA form."""

    operation: str  # P-code's name for it, or CONSTANT or INPUT
    size: int
    number: int  # the constant, or the offset of the instruction that loads it
    inputs: tuple[int, ...]  # indices of other nodes


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    stores: dict[int, list[int]]  # an instruction's offset -> the nodes that it stores
    returns: frozenset[int]  # the offsets at which the flow ends


def _failure(answer: Any) -> Failure:
    return Failure(" ".join(str(answer["failure"]).split()))


def read_outline(answer: Any) -> Outline | Failure:
    if "failure" in answer:
        return _failure(answer)
    switches = {
        s["jump"]: Switch(min(s["tables"], default=s["jump"]), frozenset(s["targets"]))
        for s in answer["switches"]
    }
    return Outline(switches, dict(answer["callees"]))


def read_graph(answer: Any) -> Graph | Failure:
    if "failure" in answer:
        return _failure(answer)
    # Java's numbers are signed.
    nodes = tuple(
        Node(operation, size, number % (1 << 64), tuple(inputs))
        for operation, size, number, inputs in answer["nodes"]
    )
    stores: dict[int, list[int]] = {}
    for offset, node in answer["stores"]:
        stores.setdefault(offset, []).append(node)
    return Graph(nodes, stores, frozenset(answer["returns"]))
