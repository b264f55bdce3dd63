"""Reads `children`, which lists the only programs that may be executed."""

import os
from dataclasses import dataclass, field, replace

from ruamel.yaml.nodes import Node

from policygen.limits import MAX_CHILDREN
from policygen.metapolicy.document import Document, Line


@dataclass(frozen=True)
class ChildList:
    line: Line
    node: Node = field(compare=False)
    paths: dict[str, Line]  # Without any, the program executes only itself.
    # The calls that the listed programs can make, or None for any. The parser opens no program, so
    # `policygen.children` fills this in. Their calls come on top of the program's own.
    numbers: frozenset[int] | None = None


def _path(document: Document, item: Node) -> str:
    path = document.text(item)
    if not path.startswith("/"):
        remedy = "spell it out from `/`, as `command -v` prints it"
        raise document.error(item, "a child's path must be absolute", remedy)
    if path.startswith(("/proc/", "/dev/fd/")):
        remedy = "give the program's lasting path; `children: []` stands for the program itself"
        raise document.error(item, "this path differs for each process", remedy)
    if ".." in path.split("/"):
        remedy = f"write `{os.path.realpath(path)}`"
        raise document.error(item, "a child's path can't have `..`", remedy)
    return "/" + os.path.normpath(path).lstrip("/")


def read_children(document: Document, node: Node, is_stored: bool) -> ChildList:
    items = document.sequence(node)
    if len(items) > MAX_CHILDREN:
        cause = f"there are more than {MAX_CHILDREN} children"
        raise document.error(items[MAX_CHILDREN], cause, "use an `exec` entry with a pattern")
    paths = {_path(document, i): replace(document.line(i), is_stored=is_stored) for i in items}
    return ChildList(document.line(node), node, paths)
