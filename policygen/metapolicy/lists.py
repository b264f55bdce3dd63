"""Adds keys and list items to a meta-policy, and leaves the rest of the text as it was written."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ruamel.yaml.nodes import Node, SequenceNode

from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import quoted
from policygen.metapolicy.language import KEYS
from policygen.metapolicy.libraries import INSTALLED
from policygen.metapolicy.positions import (
    Piece,
    dashes_in,
    in_block_style,
    layout_of,
    line_end,
    line_start,
    newline_of,
    value_of,
)


class Item(NamedTuple):
    value: str  # as YAML
    comment: str = ""
    question: str = ""  # An item with a question is commented out, below that question.


def _lines(items: Sequence[Item], indent: str, is_flow: bool) -> str:
    lines = []
    for value, comment, question in items:
        line = f"{value}," if is_flow else f"- {value}"
        lines += [question, f"# {line}"] if question else [f"{line}  {comment}".rstrip()]
    return "".join(f"{indent}{line}\n" for line in lines)


def _inside_brackets(text: str, whole: Piece, items: Sequence[Item], margin: str) -> str:
    head, tail = text[: whole.end - 1].rstrip(" "), text[whole.end - 1 :]
    is_plain = all(item == Item(item.value) for item in items)
    if is_plain and "\n" not in text[whole.start : whole.end]:
        return f"{head.removesuffix(',')}{''.join(f', {item.value}' for item in items)}{tail}"
    if whole.parts and "," not in re.sub("#.*", "", head[(end := whole.parts[-1].end) :]):
        head = f"{head[:end]},{head[end:]}"
    return head.removesuffix("\n") + "\n" + _lines(items, f"{margin}  ", True) + margin + tail


def _after_dashes(text: str, whole: Piece, items: Sequence[Item]) -> str:
    dash = max(position for position in dashes_in(text) if position < whole.parts[0].start)
    end = line_end(text, whole.end)
    return text[:end] + _lines(items, " " * (dash - line_start(text, dash)), False) + text[end:]


def _in_place_of(text: str, value: Piece, items: Sequence[Item], margin: str) -> str:
    """Writes a new list where a word, an alias or `[]` has been."""
    head, end = text[: value.start], line_end(text, value.end)
    if any(not item.question for item in items):
        block = _lines(items, f"{margin}  ", False)
        return head.rstrip(" ") + text[value.end : end] + block + text[end:]
    # Only brackets can hold a list that has nothing but comments.
    inside = f"\n{_lines(items, f'{margin}  ', True)}{margin}" if items else ""
    return f"{head}[{inside}]{text[value.end :]}"


def _items_of(node: Node) -> list[Item]:
    """Returns what a word or an alias stands for. `any` is the one value that a list can't hold."""
    if isinstance(node, SequenceNode):
        return [Item(quoted(item.value)) for item in node.value]
    return [Item(INSTALLED)] if node.value.strip().lower() == INSTALLED else []


def with_items(original: Document, key: str, items: Sequence[Item]) -> Document:
    """Appends items to the list under a top-level key, which is added if it is missing."""
    document = in_block_style(original, splits_allow=False)
    text = document.content.removesuffix("\n") + "\n"
    root = layout_of(text)
    margin = " " * (root.start - line_start(text, root.start))
    if not (value := value_of(document, root, key)):
        # The comments after the last key may be items of its list that wait for a decision.
        comments = re.match(r"(\s*#.*\n)*", text[(end := line_end(text, root.end)) :])
        end += comments.end() if comments else 0
        start = end + len(f"{margin}{key}: ")
        text = f"{text[:end]}{margin}{key}: []\n{text[end:]}"
        value, node = Piece(start, start + len("[]")), None
    else:
        node = document.mapping(document.root, KEYS)[key]

    if value.is_flow and text[value.start : value.end] != "[]":
        text = _inside_brackets(text, value, items, margin)
    elif value.parts:
        text = _after_dashes(text, value, items)
    else:
        text = _in_place_of(text, value, [*(_items_of(node) if node else ()), *items], margin)
    return Document(document.path, text.replace("\n", newline_of(original.content)))


def with_lines(original: Document, lines: Sequence[str]) -> Document:
    """Inserts top-level keys or comments after `version`."""
    document = in_block_style(original, splits_allow=False)
    text = document.content.removesuffix("\n") + "\n"
    root = layout_of(text)
    margin = " " * (root.start - line_start(text, root.start))
    end = line_end(text, (value_of(document, root, "version") or root).end)
    text = text[:end] + "".join(f"{margin}{line}\n" for line in lines) + text[end:]
    return Document(document.path, text.replace("\n", newline_of(original.content)))


def without_key(original: Document, key: str) -> Document:
    """Removes a top-level key with its value, and the comments on those lines."""
    document = in_block_style(original, splits_allow=False)
    text = document.content.removesuffix("\n") + "\n"
    root = layout_of(text)
    if not (value := value_of(document, root, key)):
        return original
    name = root.parts[root.parts.index(value) - 1]
    text = text[: line_start(text, name.start)] + text[line_end(text, value.end) :]
    return Document(document.path, text.replace("\n", newline_of(original.content)))


def _scalar(text: str) -> str:
    return text if text.isascii() and text.isidentifier() else quoted(text)


def key_lines(document: Document, wanted: Sequence[str]) -> str:
    """Returns a line for each of these keys that the document has. Each is a word or a list."""
    lines = []
    for key, node in document.mapping(document.root, KEYS).items():
        if key in wanted and isinstance(node, SequenceNode):
            items = (_scalar(document.text(item)) for item in node.value)
            lines.append(f"{key}: [{', '.join(items)}]\n")
        elif key in wanted:
            lines.append(f"{key}: {_scalar(document.text(node))}\n")
    return "".join(lines)
