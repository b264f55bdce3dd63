"""Each form of an entry under `protect` names the right variable."""

from pathlib import Path

from policygen.metapolicy.document import Document
from policygen.metapolicy.protect import read_protect_entries


def read(text):
    document = Document(Path("meta.yaml"), text)
    return read_protect_entries(document, document.root)


def test_a_symbol_and_an_address():
    symbol, address = read("[session.uid, {address: 0x4040, size: 8}]")
    assert (symbol.symbol, symbol.extent) == ("session.uid", None)
    assert (address.name, address.extent) == ("the variable at 0x4040", range(0x4040, 0x4048))


def test_listed_sites():
    (entry,) = read("[{loads: [main+0x1c, 4096], stores: 0x1234}]")
    sites = [(site.function, site.offset, site.stores) for site in entry.sites]
    assert sites == [("main", 0x1C, False), ("", 4096, False), ("", 0x1234, True)]
