"""Whether two texts are the same meta-policy, however an editor has saved them."""

import contextlib
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from policygen.errors import AscError
from policygen.metapolicy.document import Document
from policygen.metapolicy.language import parse_meta_policy


class _Reading(Document):
    """Learns from the parser which values are names, in which letter case means nothing."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self._words: dict[int, str] = {}
        self._verbatim: set[int] = set()
        # A file that a policy names may have gone, which is no edit of the policy.
        with contextlib.suppress(AscError):
            parse_meta_policy(self)

    def text(self, node: Node) -> str:
        self._verbatim.add(id(node))
        return super().text(node)

    def word(self, node: Node) -> str:
        return self._words.setdefault(id(node), super().text(node).strip().lower())

    def meaning(self, node: Node) -> object:
        if isinstance(node, MappingNode):
            pairs = frozenset((self.meaning(key), self.meaning(value)) for key, value in node.value)
            return len(node.value), pairs
        if isinstance(node, SequenceNode):
            return tuple(map(self.meaning, node.value))
        # A path is read both ways, since it may be the word `none`.
        return node.value if id(node) in self._verbatim else self._words.get(id(node), node.value)


def is_edited(path: Path, earlier_text: str) -> bool:
    """Comments, layout, quotes, line ends and the encoding don't count."""
    try:
        if (text := Document(path).content) == earlier_text:
            return False
        now, earlier = _Reading(path, text), _Reading(path, earlier_text)
        return now.meaning(now.root) != earlier.meaning(earlier.root)
    # An alias inside its own anchor has no end.
    except (AscError, RecursionError):
        return True
