"""Changes a meta-policy's `allow` list in its text, so that all else stays as it was written."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from policygen.document import Document
from policygen.meta import KEYS
from policygen.rules.compiled import access_words
from policygen.rules.entries import HOLE, NOTHING, value_key
from policygen.x86_64.operations import FILES, Access, Family


def _escaped(character: str) -> str:
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def printable(text: str) -> str:
    """Safe in a comment: no character of it can end the line."""
    return "".join(c if c.isprintable() else _escaped(c) for c in text)


def quoted(text: str) -> str:
    return '"' + printable(re.sub(r'(["\\])', r"\\\1", text)) + '"'


def entry_text(call: str, families: Family, value: str, access: Access, caller: str | None) -> str:
    fields = {
        "call": call,
        value_key(families): value if value in (HOLE, NOTHING) else quoted(value),
    }
    if families == FILES and (words := access_words(access)):
        fields["access"] = words[0] if len(words) == 1 else f"[{', '.join(words)}]"
    if caller:
        is_plain = re.fullmatch(r"\w+", caller, re.ASCII) and not caller.startswith("0x")
        fields["caller"] = caller if is_plain else quoted(caller)
    return "- {" + ", ".join(f"{key}: {text}" for key, text in fields.items()) + "}"


def _allow_node(document: Document) -> Node | None:
    return document.mapping(document.root, KEYS).get("allow")


def in_block_style(document: Document) -> Document:
    """Lines can be added only to a list that has one item on each."""
    root, allow = document.root, _allow_node(document)
    is_flow_list = isinstance(allow, SequenceNode) and allow.flow_style
    is_flow_root = isinstance(root, MappingNode) and root.flow_style
    if not is_flow_root and not is_flow_list:
        return document
    if isinstance(allow, SequenceNode) and not allow.value and not is_flow_root:
        start, end = allow.start_mark.index, allow.end_mark.index
        return Document(document.path, document.content[:start] + document.content[end:])
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 16
    yaml.indent(mapping=2, sequence=4, offset=2)
    data = yaml.load(document.content)
    data.fa.set_block_style()
    for key in [key for key in data if key.strip().lower() == "allow"]:
        if data[key]:
            data[key].fa.set_block_style()
        else:
            data[key] = None
    yaml.dump(data, stream := io.StringIO())
    return Document(document.path, stream.getvalue())


def _end_of(node: Node) -> int:
    """A block's own mark runs on to the next token, past any comments."""
    if not isinstance(node, MappingNode | SequenceNode) or node.flow_style:
        return int(node.end_mark.index)
    if isinstance(node, SequenceNode):
        return _end_of(node.value[-1])
    # An absent value is marked as lying at the next token.
    key, value = node.value[-1]
    return _end_of(key if isinstance(value, ScalarNode) and not value.value else value)


class Editor:
    """For a document that is `in_block_style`."""

    def __init__(self, document: Document) -> None:
        self._document, self._text = document, document.content
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._edits: dict[tuple[int, int], str] = {}
        self._appended: list[str] = []
        allow = _allow_node(document)
        self._margin = " " * document.root.start_mark.column
        self._indent = self._margin + "  "
        if isinstance(allow, SequenceNode):
            dash = self._text.rindex("-", 0, allow.value[0].start_mark.index)
            self._indent = self._text[self._line_start(dash) : dash]

    def comment_after(self, item: Node) -> str:
        return self._text[_end_of(item) : self._line_end(_end_of(item))].strip()

    def replace_value(self, node: Node, text: str) -> None:
        is_blank = node.start_mark.index == node.end_mark.index
        self._edits[node.start_mark.index, node.end_mark.index] = " " * is_blank + text

    def replace_item(self, item: Node, lines: Iterable[str], keeps_comment: bool = True) -> None:
        start = self._line_start(self._text.rindex("-", 0, item.start_mark.index))
        end = self._line_end(_end_of(item))
        old = self._text[start:end] if keeps_comment else ""
        comments = re.findall(r"""(?:"(?:\\.|[^"\\])*"|'[^']*')|(?<=\s)(#[^\r\n]*)""", old)
        self._edits[start, end] = self._block([*filter(None, comments), *lines])

    def append(self, lines: Iterable[str]) -> None:
        self._appended += lines

    def anchor_libraries(self) -> None:
        """For a copy in another folder, from which relative paths would count otherwise."""
        libraries = self._document.mapping(self._document.root, KEYS).get("libraries")
        for node in self._document.sequence(libraries) if libraries else ():
            if re.search(r"[/*?\[]", node.value) and not Path(node.value).is_absolute():
                folder = self._document.path.absolute().parent
                self.replace_value(node, quoted(str(folder / node.value)))

    def text(self) -> str:
        edits, text = dict(self._edits), self._text
        if self._appended:
            allow = _allow_node(self._document)
            at = self._line_end(_end_of(self._allow_with_key() or self._document.root))
            # Past the comments that belong to the list.
            following = re.match(r"([ \t]+#[^\r\n]*(\r?\n|\Z))*", text[at:])
            at += following.end() if following else 0
            ends_line = text[:at].endswith("\n") or any(end == at for _, end in edits)
            key = "" if allow else f"{self._margin}allow:{self._newline}"
            edits[at, at] = self._newline * (not ends_line) + key + self._block(self._appended)
        for (start, end), replacement in sorted(edits.items(), reverse=True):
            text = text[:start] + replacement + text[end:]
        return text

    def _allow_with_key(self) -> Node | None:
        pairs = self._document.root.value
        found = [pair for pair in pairs if self._document.word(pair[0]) == "allow"]
        return MappingNode(None, found) if found else None

    def _block(self, lines: Iterable[str]) -> str:
        return "".join((self._indent + line if line else "") + self._newline for line in lines)

    def _line_start(self, index: int) -> int:
        return self._text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self._text.find("\n", index) + 1 or len(self._text)
