"""All that an analysis was asked for, kept so that it can be repeated when a library changes."""

import hashlib
import json
import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

from policygen.elf.search import system_preloads
from policygen.metapolicy.document import Document
from policygen.metapolicy.language import MetaPolicy, parse_meta_policy
from policygen.metapolicy.libraries import Scope
from policygen.metapolicy.name_services import modules_for

# Some of a recipe's fields, by name.
Overrides: TypeAlias = dict[str, Any]

_NEWER_FIELDS = ("service_root", "service_program", "learns", "full_landlock")


@dataclass(frozen=True)
class Recipe:
    """The options of an install, which a hardened file stores."""

    meta_path: str = ""  # for messages and relative names: the file is never read again
    meta_text: str = ""
    audit: bool = False
    ghidra: bool = False
    library_path: str = ""
    is_packaged: bool = False
    # These come from `--library` and `--symbol`, and add to whatever meta-policy it has.
    libraries: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    # A service copy lies at the sum of these two: its deployment's root, and its packaged path.
    service_root: str = ""
    service_program: str = ""
    learns: bool = False  # This is set only together with `audit`.
    full_landlock: bool = False  # See `MetaPolicy.full_landlock`.

    def as_json(self) -> dict[str, Any]:
        """Leaves out the newer fields if they are unused, since an older asc would reject them."""
        return {k: v for k, v in vars(self).items() if v or k not in _NEWER_FIELDS}

    def overridden(self, overrides: Overrides) -> "Recipe":
        """Returns a copy with these fields. Raises ValueError for an unknown field or type."""
        return replace(self, **read_overrides(overrides))

    def own_meta(self) -> MetaPolicy:
        """Returns the meta-policy as its author wrote it."""
        if not self.meta_text:
            return MetaPolicy()
        meta = parse_meta_policy(Document(Path(self.meta_path), self.meta_text), is_stored=True)
        return replace(meta, full_landlock=self.full_landlock) if meta.landlock else meta

    def meta(self) -> MetaPolicy:
        return self.with_additions(self.own_meta())

    def with_additions(self, meta: MetaPolicy) -> MetaPolicy:
        """Adds this recipe's libraries and symbols to a meta-policy."""
        return replace(
            meta,
            libraries=replace(meta.libraries, added=self.libraries),
            symbols=tuple(dict.fromkeys((*meta.symbols, *self.symbols))),
        )


def read_overrides(content: dict[str, Any]) -> Overrides:
    """Converts fields from JSON. Raises ValueError for an unknown field or type."""
    overrides = {k: tuple(v) if isinstance(v, list) else v for k, v in content.items()}
    kinds = {field.name: type(field.default) for field in fields(Recipe)}
    for name, value in overrides.items():
        items = value if isinstance(value, tuple) else ()
        if type(value) is not kinds.get(name) or not all(isinstance(item, str) for item in items):
            raise ValueError("a recipe has an unknown field")
    return overrides


def meta_fields(meta: MetaPolicy) -> Overrides:
    if not meta.document:
        return {}
    text = {"meta_path": str(meta.document.path.absolute()), "meta_text": meta.document.content}
    return text | ({"full_landlock": meta.full_landlock} if meta.landlock else {})


def surroundings(meta: MetaPolicy) -> str:
    """Hashes the lists of loadable libraries, which can grow while no sealed file changes."""
    listed = None if meta.libraries.scope == Scope.AUTOMATIC else meta.libraries.listed
    lists = [modules_for(meta.name_services), listed, system_preloads()]
    lists += [[path] for path in meta.libraries.added if os.path.exists(path)]
    return hashlib.blake2b(json.dumps(lists).encode(), digest_size=8).hexdigest()
