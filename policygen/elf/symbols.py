"""The named functions and variables of a file, or of its separate debug file."""

import os
import warnings
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import lief

lief.logging.disable()


class Kind(Enum):
    FUNCTION = auto()
    VARIABLE = auto()
    THREAD_LOCAL = auto()


class Symbol(NamedTuple):
    name: str  # without its version
    extent: range
    kind: Kind


_TYPE = lief.ELF.Symbol.TYPE
_KINDS = {_TYPE.FUNC: Kind.FUNCTION, _TYPE.OBJECT: Kind.VARIABLE, _TYPE.TLS: Kind.THREAD_LOCAL}


def defined_symbols(file: bytes | Path) -> list[Symbol]:
    """Reads both symbol tables. A file that LIEF can't parse has no symbols."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        binary = lief.ELF.parse(file)
        return [
            Symbol(
                os.fsdecode(symbol.name).partition("@")[0],
                range(symbol.value, symbol.value + symbol.size),
                _KINDS[symbol.type],
            )
            for symbol in (binary.symbols if binary else ())
            if symbol.shndx and symbol.type in _KINDS
        ]
