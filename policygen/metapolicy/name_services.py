"""Reads `name_services`, and finds the NSS modules in which glibc looks up users and hosts."""

import re
from pathlib import Path

from ruamel.yaml.nodes import Node

from policygen.elf.search import installed_libraries
from policygen.metapolicy.document import Document, suggestion

CONFIGURATION = Path("/etc/nsswitch.conf")
_PREFIX, _SUFFIX = "libnss_", ".so.2"
_BUILT_IN = {"files", "dns"}


def _installed() -> set[str]:
    files = installed_libraries(f"{_PREFIX}*{_SUFFIX}")
    return {Path(name).name.removeprefix(_PREFIX).removesuffix(_SUFFIX) for name in files}


def modules_for(listed: tuple[str, ...] | None) -> list[str]:
    """Returns the file names of the listed NSS modules.

    Without a list it returns all that are installed, so that editing nsswitch.conf breaks nothing.
    """
    return [
        f"{_PREFIX}{name}{_SUFFIX}" for name in sorted(_installed() if listed is None else listed)
    ]


def read_name_services(document: Document, node: Node) -> tuple[str, ...]:
    known = _installed() | _BUILT_IN
    for item in document.sequence(node):
        if (name := document.word(item)) not in known:
            raise document.error(
                item,
                f"no name service called `{name}` is installed",
                suggestion(name, sorted(known), f"this host has {', '.join(sorted(known))}"),
            )
    return tuple(map(document.word, document.sequence(node)))


def configured_besides(listed: tuple[str, ...] | None) -> set[str]:
    """Returns the installed services that nsswitch.conf uses and that the list leaves out."""
    if listed is None or not CONFIGURATION.is_file():
        return set()
    text = re.sub(
        r"#.*|\[.*?\]|^\s*\w+:", " ", CONFIGURATION.read_text(errors="replace"), flags=re.M
    )
    return _installed().intersection(text.split()) - {*listed, *_BUILT_IN}
