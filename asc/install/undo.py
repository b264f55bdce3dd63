"""Turns a hardened file back into its original, and makes its store forget it."""

import contextlib
import os
from pathlib import Path

from asc.store.file_metadata import write_like
from asc.store.programs import original_of, read_hardened
from asc.store.registry import Registry
from asc.store.store import Store
from policygen.errors import AscError, Warn


def _lock_if_known(store: Store, path: Path, stack: contextlib.ExitStack, warn: Warn) -> bool:
    """Locks the store if it has a record of `path`, and returns whether it did.

    The record must go, or a refresh would harden the program again. The file may name any directory
    as its store, so the store's trust is checked first.
    """
    if not os.path.isdir(store.programs):
        return False
    try:
        store.check_trust()
        if not Registry(store).record_of(path):
            return False
        stack.enter_context(store.lock())
    except (AscError, OSError):
        warn(f"the store {store.path} may harden it again, until its owner runs `asc forget`")
        return False
    return True


def undo(file: Path, warn: Warn) -> None:
    store, path = Store(read_hardened(file, later_seal=False).store), file.resolve()
    with contextlib.ExitStack() as stack:
        is_known = _lock_if_known(store, path, stack, warn)
        # The file is read again, because a refresh may have replaced it while this process waited
        # for the lock.
        original = original_of(read_hardened(file, later_seal=False))
        for warning in write_like(file, path, original, replaces=True):
            warn(warning)
        if is_known:
            Registry(store).forget(path)
