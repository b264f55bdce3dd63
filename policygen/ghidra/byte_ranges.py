"""Some bytes of a value. The SSA form joins and splits a register at every narrow access."""

from typing import NamedTuple

from policygen.ghidra.export import Graph


class Part(NamedTuple):
    node: int
    offset: int
    size: int


def trace(graph: Graph, part: Part) -> Part:
    """Back through all that only moves bytes, so that it doesn't matter what lies beside them."""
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
    return trace(graph, Part(index, 0, graph.nodes[index].size))
