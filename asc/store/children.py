"""Tells the analysis of `children` what it can't read by itself: a hardened child's policy."""

from functools import partial
from pathlib import Path

from asc.store.locations import cache_of
from asc.store.programs import original_of, read_hardened
from policygen.children.locate import Hardening, Host, outdated_children
from policygen.elf.digest import content_digest
from policygen.elf.file import ElfFile
from policygen.policy import Policy
from rewriter.hardened import is_hardened


def _read_hardening(elf: ElfFile) -> Hardening | None:
    if not is_hardened(elf):
        return None
    hardened = read_hardened(elf.path)
    # The hash of an encrypted program's original needs the key, which `asc status` may lack.
    identity = content_digest(elf) if hardened.is_encrypted else hardened.original_hash()
    return Hardening(hardened.policy, identity, partial(original_of, hardened))


def host_of(hardened_path: Path) -> Host:
    return Host(hardened_path, _read_hardening)


def why_children_are_outdated(policy: Policy, store: Path) -> str:
    """Says which child has changed since the policy's analysis, or returns ""."""
    if not policy.children:
        return ""
    return outdated_children(policy.children, _read_hardening, cache_of(store))
