"""The administrator's meta-policy: what its keys mean."""

import glob
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml.nodes import Node

from policygen.document import Document, suggestion
from policygen.x86_64.syscalls import FAMILIES, NUMBERS

META_VERSION = 1
_KEYS = ("version", "deny", "libraries", "on_violation")


@dataclass(frozen=True)
class MetaPolicy:
    denied: dict[int, str] = field(default_factory=dict)  # number -> file and line
    kills_denied: bool = False
    libraries: tuple[str, ...] | None = None  # None leaves open what may be loaded
    warnings: tuple[str, ...] = ()


def _denied(document: Document, node: Node) -> dict[int, str]:
    denied: dict[int, str] = {}
    for item in document.sequence(node):
        name = document.word(item)
        if name not in FAMILIES and name not in NUMBERS:
            raise document.error(
                item,
                f"`{name}` is no system call and no family of calls",
                suggestion(name, [*FAMILIES, *NUMBERS], "`asc show` lists a program's calls"),
            )
        for number in FAMILIES.get(name) or [NUMBERS[name]]:
            denied.setdefault(number, document.position(item))
    return denied


def _libraries(document: Document, node: Node, warnings: list[str]) -> tuple[str, ...]:
    names: list[str] = []
    for item in document.sequence(node):
        pattern = document.text(item)
        is_glob = glob.escape(pattern) != pattern
        if "/" not in pattern and not is_glob:
            names.append(pattern)
            continue
        folder = document.path.absolute().parent
        matches = sorted(folder / m for m in glob.glob(pattern, root_dir=folder, recursive=True))
        files = [str(match) for match in matches if match.is_file()]
        if not files and not is_glob:
            raise document.error(item, f"{pattern} is no file", "correct the path, or take it out")
        if not files:
            warnings.append(
                f"{document.position(item)}: {pattern} matches no file, so it allows none"
            )
        names += files
    return tuple(names)


def read_meta_policy(path: Path) -> MetaPolicy:
    document = Document(path)
    keys = document.mapping(document.root, _KEYS)
    if "version" not in keys:
        raise document.error(
            document.root, "`version` is missing", f"add `version: {META_VERSION}`"
        )
    if document.text(keys["version"]) != str(META_VERSION):
        raise document.error(
            keys["version"], "this version is unknown", f"write {META_VERSION}, or upgrade asc"
        )
    response = document.word(keys["on_violation"]) if "on_violation" in keys else "errno"
    if response not in ("errno", "kill"):
        raise document.error(
            keys["on_violation"], f"`{response}` is no response", "write `errno` or `kill`"
        )
    warnings: list[str] = []
    return MetaPolicy(
        denied=_denied(document, keys["deny"]) if "deny" in keys else {},
        kills_denied=response == "kill",
        libraries=_libraries(document, keys["libraries"], warnings)
        if "libraries" in keys
        else None,
        warnings=tuple(warnings),
    )
