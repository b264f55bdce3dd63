"""Decides whether two texts are the same meta-policy, however an editor has saved them."""

import contextlib
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from policygen.errors import AscError
from policygen.metapolicy.document import Document
from policygen.metapolicy.language import parse_meta_policy


class _ComparableDocument(Document):
    """A document that notes which values the parser reads as words, whose case doesn't matter."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self._words: dict[int, str] = {}
        self._verbatim: set[int] = set()
        # Parsing fails if a file that the policy names has gone, but that is not an edit.
        with contextlib.suppress(AscError):
            parse_meta_policy(self)

    def text(self, node: Node) -> str:
        self._verbatim.add(id(node))
        return super().text(node)

    def word(self, node: Node) -> str:
        return self._words.setdefault(id(node), super().text(node).strip().lower())

    def meaning(self, node: Node) -> object:
        """Returns a value that is equal for nodes that differ only in their spelling."""
        if isinstance(node, MappingNode):
            pairs = frozenset((self.meaning(key), self.meaning(value)) for key, value in node.value)
            return len(node.value), pairs
        if isinstance(node, SequenceNode):
            return tuple(map(self.meaning, node.value))
        # A path is also read as a word, in case it is `none`, but its case does matter.
        return node.value if id(node) in self._verbatim else self._words.get(id(node), node.value)


def is_edited(path: Path, earlier_text: str) -> bool:
    """Whether the file's meaning differs from that of `earlier_text`.

    Comments, layout, quotes, line ends and the encoding don't count.
    """
    try:
        if (text := Document(path).content) == earlier_text:
            return False
        now, earlier = _ComparableDocument(path, text), _ComparableDocument(path, earlier_text)
        return now.meaning(now.root) != earlier.meaning(earlier.root)
    # An alias inside its own anchor recurses without end.
    except (AscError, RecursionError):
        return True
