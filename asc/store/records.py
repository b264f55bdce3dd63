"""Builds a program's record from the store's earlier records, its seals and the file itself."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from asc.store.installation import Installation
from asc.store.ownership import untrusted_component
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

_ADMINISTRATORS_FIELDS = ("meta_path", "meta_text", "full_landlock", "libraries", "symbols")


def _resident_pages(policy: Policy) -> int | None:
    return policy.encryption.resident_pages if policy.encryption else None


def installation_of(hardened: Hardened) -> Installation:
    """Recovers the settings from the file, where the original's path has its symlinks resolved."""
    own = policy_in(hardened.own_table) or hardened.policy
    original_hash = ""
    with contextlib.suppress(AscError):
        original_hash = original_hash_of(hardened).hex()
    original = None if own.recipe.is_packaged else own.objects[0].path
    if own.recipe.service_program:
        original = Path(own.recipe.service_program)
    return Installation(own.recipe, original, original_hash, _resident_pages(own))


def sealed_policy(store: Store, table: str) -> Policy | None:
    """Returns the policy in the store's later seal for this table, if there is one."""
    return policy_in(seal) if (seal := store.later_seal(table)) else None


def known_installation(record: Record, store: Store) -> Installation | None:
    """Returns the settings of a program whose file has been replaced.

    Records from version 0.1.0 hold no settings, but the program's later seal may.
    """
    if record.installation or record.is_shipped:
        return record.installation
    if policy := sealed_policy(store, record.table):
        return Installation(policy.recipe, resident_pages=_resident_pages(policy))
    return None


def _overrides(hardened: Hardened, known: list[Record]) -> Overrides:
    """Returns what `asc seal` has set. Identical files share a seal, and so their overrides."""
    if known:
        return next((record.overrides for record in known if record.overrides), {})
    # The file has been moved, and only its seal still says what the administrator asked for.
    policy, own = sealed_policy(Store(hardened.store), hardened.name), vars(hardened.own_recipe)
    return {k: v for k, v in vars(policy.recipe).items() if v != own[k]} if policy else {}


def record_for(hardened: Hardened, records: dict[Path, Record]) -> Record:
    """Returns the record that the store should now have for this file."""
    path, earlier = hardened.elf.path, records.get(hardened.elf.path)
    copies = [record for record in records.values() if record.table == hardened.name]
    known = [earlier, *copies] if earlier else copies
    record = Record(path, hardened.name, _overrides(hardened, known))
    record = replace(record, calls=known[0].calls if known else ())

    if header_of(hardened.own_table).flags & Flag.UNSEALED:
        # The administrator's meta-policy and additions stay in force when a package starts to ship
        # the program hardened.
        if earlier and earlier.installation:
            settings = vars(earlier.installation.recipe)
            kept = {name: settings[name] for name in _ADMINISTRATORS_FIELDS if settings[name]}
            record = replace(record, overrides=kept | record.overrides)
        return replace(record, is_shipped=True)

    recorded = (r.installation for r in known if r.table == hardened.name and r.installation)
    installation = next(recorded, None) or installation_of(hardened)
    if installation.original and Path(os.path.realpath(installation.original)) == path:
        installation = replace(installation, original=None)
    return replace(record, installation=installation)


def wanted_recipe(hardened: Hardened, record: Record) -> Recipe:
    """Returns the recipe of the install, with the administrator's overrides applied.

    The record's recipe is preferred, because a file that a refresh wrote has the overrides built
    in.
    """
    base = record.installation.recipe if record.installation else hardened.own_recipe
    return base.overridden(record.overrides)


def current_path(path: Path, store: Store) -> Path:
    """Follows a program that has moved behind a symlink, as /bin/tar does when /usr is merged."""
    real = Path(os.path.realpath(path))
    if real == path or real.name != path.name or not os.path.isfile(real):
        return path
    # If the path is itself a symlink, it may lead to an unrelated program with the same name, which
    # nobody asked to harden.
    is_the_program = not path.is_symlink() or belongs_to(real, store.path)
    return real if is_the_program and not untrusted_component(path) else path
