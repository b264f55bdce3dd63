"""Packed call chains must be safe to unpack, since `asc show` checks no seal first."""

import pytest

from policygen.policy import Link, Route
from rewriter.table.call_chains import pack_chains, unpack_chains

ROOT = Link(None, "app", 0x1000, "_start", False, False, "the entry point")
CALLED = Link(0, "/lib/caf\udce9.so", 0x2000, "", False, True, "")


@pytest.mark.parametrize(
    ("links", "routes"), [((), [()]), ((ROOT, CALLED), [(), (Route(1, 0, (2, 10)), Route(0))])]
)
def test_round_trip(links, routes):
    assert unpack_chains(pack_chains(links, routes)) == (links, routes)


@pytest.mark.parametrize(
    "packed",
    [
        pack_chains([ROOT, CALLED._replace(before=2), CALLED._replace(before=1)], []),
        pack_chains([ROOT, CALLED._replace(before=-1)], []),
        pack_chains([ROOT._replace(address=float("inf"))], []),
        pack_chains([ROOT], [(Route(1),)]),
        pack_chains([ROOT], [])[:-12],
        "AAAA",
    ],
    ids=["cycle", "before-the-first", "address", "route", "truncated", "not-compressed"],
)
def test_damage_is_noticed(packed):
    with pytest.raises(ValueError):  # noqa: PT011
        unpack_chains(packed)
