"""What a store should remember of a program, from its records, its seals and the file itself."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from asc.store.installation import Installation
from asc.store.ownership import alterable_part
from asc.store.programs import original_hash_of
from asc.store.registry import Record
from asc.store.store import Store
from policygen.errors import AscError
from policygen.policy import Policy
from policygen.policy.recipe import Overrides, Recipe
from rewriter.format import Flag
from rewriter.hardened import Hardened, policy_in
from rewriter.preamble import belongs_to
from rewriter.table.seal import header_of


def _resident_pages(policy: Policy) -> int | None:
    return policy.encryption.resident_pages if policy.encryption else None


def installation_of(hardened: Hardened) -> Installation:
    """As far as the file tells. It has the original's path without symlinks."""
    own = policy_in(hardened.own_table) or hardened.policy
    original_hash = ""
    with contextlib.suppress(AscError):
        original_hash = original_hash_of(hardened).hex()
    original = None if own.recipe.is_packaged else own.objects[0].path
    return Installation(own.recipe, original, original_hash, _resident_pages(own))


def sealed_policy(store: Store, table: str) -> Policy | None:
    """That of the store's later seal for this table."""
    return policy_in(seal) if (seal := store.later_seal(table)) else None


def known_installation(record: Record, store: Store) -> Installation | None:
    """For a file that has been replaced. A record of 0.1.0 has none, but its seal may tell."""
    if record.installation or record.is_shipped:
        return record.installation
    if policy := sealed_policy(store, record.table):
        return Installation(policy.recipe, resident_pages=_resident_pages(policy))
    return None


def _overrides(hardened: Hardened, known: list[Record]) -> Overrides:
    """Copies of one file have one seal, and so what was asked for one holds for all."""
    if known:
        return next((record.overrides for record in known if record.overrides), {})
    # The file has been moved, and only its seal still says what the administrator asked for.
    policy, own = sealed_policy(Store(hardened.store), hardened.name), vars(hardened.own_recipe)
    return {k: v for k, v in vars(policy.recipe).items() if v != own[k]} if policy else {}


def record_for(hardened: Hardened, records: dict[Path, Record]) -> Record:
    path, earlier = hardened.elf.path, records.get(hardened.elf.path)
    copies = [record for record in records.values() if record.table == hardened.name]
    known = [earlier, *copies] if earlier else copies
    record = Record(path, hardened.name, _overrides(hardened, known))
    record = replace(record, calls=known[0].calls if known else ())

    if header_of(hardened.own_table).flags & Flag.UNSEALED:
        # A package that begins to ship hardened programs doesn't end the administrator's policy.
        if earlier and earlier.installation and (recipe := earlier.installation.recipe).meta_text:
            meta = {"meta_path": recipe.meta_path, "meta_text": recipe.meta_text}
            record = replace(record, overrides=meta | record.overrides)
        return replace(record, is_shipped=True)

    recorded = (r.installation for r in known if r.table == hardened.name and r.installation)
    installation = next(recorded, None) or installation_of(hardened)
    if installation.original and Path(os.path.realpath(installation.original)) == path:
        installation = replace(installation, original=None)
    return replace(record, installation=installation)


def wanted_recipe(hardened: Hardened, record: Record) -> Recipe:
    """A file that a refresh wrote has the overrides built in, so its own recipe comes second."""
    base = record.installation.recipe if record.installation else hardened.own_recipe
    return base.overridden(record.overrides)


def present_place(path: Path, store: Store) -> Path:
    """Follows a program that a symlink has moved, as merging /usr moves /bin/tar."""
    real = Path(os.path.realpath(path))
    if real == path or real.name != path.name or not os.path.isfile(real):
        return path
    # A link in the program's own place may lead to a plain namesake that nobody asked to harden.
    is_the_program = not path.is_symlink() or belongs_to(real, store.path)
    return real if is_the_program and not alterable_part(path) else path
