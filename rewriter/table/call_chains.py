"""Compresses the call chains that lead to a policy's sites, since every start hashes the table."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import Any

from policygen.policy import Link, Route
from rewriter.format import MAX_TABLE_SIZE

_MAX_UNPACKED_SIZE = 4 * MAX_TABLE_SIZE


def pack_chains(links: Sequence[Link], routes: Sequence[tuple[Route, ...]]) -> str:
    """Packs the chains into a string. `routes` has an entry for each descriptor.

    The links are stored by column, which compresses better than by row.
    """
    rows = (
        (0 if link.before is None else index - link.before, *link[1:])
        for index, link in enumerate(links)
    )
    text = json.dumps([list(zip(*rows, strict=True)), routes], separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _link(index: int, row: tuple[Any, ...]) -> Link:
    distance, holder, address, name, is_data, is_called, root = row
    if (back := int(distance)) not in range(index + 1):
        raise ValueError("a link follows none that comes before it")
    before = index - back if back else None
    return Link(
        before, str(holder), int(address), str(name), bool(is_data), bool(is_called), str(root)
    )


def _route(link_count: int, link: Any, argument: Any, values: Any) -> Route:
    if int(link) not in range(link_count):
        raise ValueError("a route ends at no link")
    return Route(int(link), None if argument is None else int(argument), tuple(map(int, values)))


def unpack_chains(packed: str) -> tuple[tuple[Link, ...], list[tuple[Route, ...]]]:
    """Reverses `pack_chains`. Damage raises ValueError or TypeError, and can't create a cycle."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_UNPACKED_SIZE)
        columns, routes = json.loads(text)
        links = tuple(_link(index, row) for index, row in enumerate(zip(*columns, strict=True)))
        return links, [tuple(_route(len(links), *route) for route in own) for own in routes]
    except (zlib.error, OverflowError) as error:
        raise ValueError(error) from error
