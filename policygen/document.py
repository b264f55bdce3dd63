"""A YAML file as nodes that know their lines. Nothing is constructed, and no alias is expanded."""

import codecs
import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from policygen.errors import AscError

MAX_SIZE = 256 << 10
MAX_DEPTH = 16


def suggestion(word: str, choices: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"did you mean `{close[0]}`?" if close else otherwise


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_SIZE + 1)
        if len(data) > MAX_SIZE:
            raise AscError(f"{path} is larger than the limit of 256 KiB", "name a meta-policy")
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise AscError(f"can't read {path}: {error.strerror}", "check the path") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise AscError(f"{path}:{line}: this is not UTF-8", "save the file as UTF-8") from error


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = _read_text(path)
        self._lines = text.splitlines()
        try:
            self._check_depth(text)
            root = YAML(typ="safe", pure=True).compose(text)
        except MarkedYAMLError as error:
            line = error.problem_mark.line
            nearby = "".join(self._lines[max(line - 1, 0) : line + 1])
            remedy = "check its quotes and indentation"
            if any(character.isspace() and character != " " for character in nearby):
                remedy = "use plain spaces, not tabs or no-break spaces"
            raise self._error_at(
                line, f"this is not valid YAML ({error.problem})", remedy
            ) from error
        except YAMLError as error:
            raise AscError(f"{path} holds control characters", "save it as plain text") from error
        if root is None:
            raise AscError(f"{path} is empty", "begin it with `version: 1`")
        self.root: Node = root

    def position(self, node: Node) -> str:
        return f"{self.path.absolute()}:{node.start_mark.line + 1}"

    def error(self, node: Node, cause: str, remedy: str) -> AscError:
        return self._error_at(node.start_mark.line, cause, remedy)

    def mapping(self, node: Node, keys: Sequence[str]) -> dict[str, Node]:
        if not isinstance(node, MappingNode):
            raise self.error(node, "expected `key: value` lines", f"the keys are {', '.join(keys)}")
        found: dict[str, Node] = {}
        for key, value in node.value:
            name = self.word(key)
            if name not in keys:
                remedy = suggestion(name, keys, f"the keys are {', '.join(keys)}")
                raise self.error(key, f"`{name}` is no key that this asc knows", remedy)
            if name in found:
                raise self.error(key, f"`{name}` appears twice", "merge the two")
            found[name] = value
        return found

    def sequence(self, node: Node) -> list[Node]:
        if not isinstance(node, SequenceNode):
            raise self.error(node, "expected a list", "write it as [first, second], or as []")
        return list(node.value)

    def text(self, node: Node) -> str:
        if not isinstance(node, ScalarNode) or not node.value or "\0" in node.value:
            raise self.error(node, "expected one value", "write a single name here")
        return str(node.value)

    def word(self, node: Node) -> str:
        """A name, in which letter case means nothing."""
        return self.text(node).strip().lower()

    def _check_depth(self, text: str) -> None:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, events.CollectionStartEvent)
            depth -= isinstance(event, events.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._error_at(event.start_mark.line, "nested too deeply", "flatten it")

    def _error_at(self, line: int, cause: str, remedy: str) -> AscError:
        shown = "".join(self._lines[line : line + 1]).strip()[:80]
        return AscError(
            f"{self.path}:{line + 1}: {cause}" + (f" in `{shown}`" if shown else ""), remedy
        )
