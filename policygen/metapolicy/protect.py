"""Reads the meta-policy's `protect` list."""

import re
from dataclasses import dataclass

from ruamel.yaml.nodes import MappingNode, Node

from policygen.metapolicy.document import Document, Line

FUNCTION_POINTERS = "function-pointers"
PROTECT_KEYS = ("symbol", "address", "size", "loads", "stores", "name")
_SITE = re.compile(r"(?:(?P<function>[^+\s]+)\s*\+\s*)?(?P<offset>0x[0-9a-fA-F]{1,16}|\d{1,19})")


@dataclass(frozen=True)
class ListedSite:
    """An instruction that an entry lists under `loads` or `stores`."""

    line: Line
    function: str  # or empty, if the offset is an address
    offset: int
    stores: bool


@dataclass(frozen=True)
class ProtectEntry:
    """One entry of `protect`. Without a symbol or an extent, it covers whatever its sites touch."""

    line: Line
    name: str
    symbol: str = ""  # perhaps followed by fields and indexes
    extent: range | None = None
    sites: tuple[ListedSite, ...] = ()


def _number(document: Document, node: Node) -> int:
    if not re.fullmatch(
        r"0x0*[1-9a-f][0-9a-f]{0,15}|[1-9][0-9]{0,18}", text := document.word(node)
    ):
        raise document.error(node, f"`{text}` is no positive number", "write it as 0x4040, or as 8")
    return int(text, 0)


def _site(document: Document, node: Node, stores: bool) -> ListedSite:
    if not (parts := _SITE.fullmatch(text := document.text(node).strip())):
        raise document.error(node, f"`{text}` is no site", "write it as 0x1234, or as main+0x1c")
    offset = parts["offset"]
    number = int(offset, 16 if offset.startswith("0x") else 10)
    return ListedSite(document.line(node), parts["function"] or "", number, stores)


def _read_entry(document: Document, node: Node) -> ProtectEntry:
    line = document.line(node)
    if not isinstance(node, MappingNode):
        return ProtectEntry(line, document.text(node).strip(), document.text(node).strip())

    keys = document.mapping(node, PROTECT_KEYS)
    sites = tuple(
        _site(document, item, key == "stores")
        for key in ("loads", "stores")
        for item in (document.one_or_more(keys[key]) if key in keys else ())
    )
    symbol, extent = document.text(keys["symbol"]).strip() if "symbol" in keys else "", None
    if symbol == FUNCTION_POINTERS and len(keys) > 1:
        raise line.error(
            f"`{symbol}` takes no other key,", "name one variable in an entry of its own"
        )
    if symbol and keys.keys() & {"address", "size"}:
        raise line.error("a symbol has its own address and size,", "give one or the other")
    if keys.keys() & {"address", "size"}:
        address = _number(document, document.required(node, keys, "address", "0x4040"))
        size = _number(document, document.required(node, keys, "size", "8"))
        extent = range(address, address + size)
    elif not symbol and not keys.keys() >= {"loads", "stores"}:
        raise line.error(
            "this names no variable,",
            "give `symbol`, or `address` and `size`, or both `loads` and `stores`",
        )
    unnamed = f"the variable at {extent.start:#x}" if extent is not None else "the data"
    name = document.text(keys["name"]) if "name" in keys else symbol or unnamed
    return ProtectEntry(line, name, symbol, extent, sites)


def read_protect_entries(document: Document, node: Node) -> tuple[ProtectEntry, ...]:
    return tuple(_read_entry(document, item) for item in document.sequence(node))
