"""Tracks byte ranges of SSA values, since every narrow access splits or joins a register."""

from typing import NamedTuple

from policygen.ghidra.export import Graph


class Part(NamedTuple):
    """A range of bytes in the value of one node."""

    node: int
    offset: int
    size: int


def source_of(graph: Graph, part: Part) -> Part:
    """Follows a range back through the operations that only move bytes.

    The result doesn't depend on the neighbouring bytes, which may be unknown.
    """
    index, offset, size = part
    while True:
        node = graph.nodes[index]
        inputs = [graph.nodes[i] for i in node.inputs]
        if node.operation == "SUBPIECE":
            index, offset = node.inputs[0], offset + inputs[1].number
        elif node.operation == "PIECE" and offset >= inputs[1].size:
            index, offset = node.inputs[0], offset - inputs[1].size
        elif node.operation in ("COPY", "PIECE", "INT_ZEXT") and offset + size <= inputs[-1].size:
            index = node.inputs[-1]
        else:
            return Part(index, offset, size)


def whole(graph: Graph, index: int) -> Part:
    """Returns the source of all the bytes of a node."""
    return source_of(graph, Part(index, 0, graph.nodes[index].size))
