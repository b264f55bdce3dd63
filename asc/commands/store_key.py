"""The store, as the commands that need its key open it."""

from asc.commands.output import warn
from asc.store.rotation import replace_missing_key
from asc.store.store import Store


def store_with_key(even_if_needed: bool = False) -> Store:
    """An image ships without its key, so a missing one is replaced unless a program needs it."""
    store = Store.default()
    if replace_missing_key(store, even_if_needed):
        warn(
            f"{store.path} had no key, so it has a new one; run `asc seal` on any of its programs "
            f"that `asc status` doesn't list"
        )
    return store
