"""Opens the default store for the commands that need its key."""

from asc.commands.output import warn
from asc.store.rotation import replace_missing_key
from asc.store.store import Store


def store_with_key(even_if_needed: bool = False) -> Store:
    """Returns the default store, after replacing its key if that has been deleted.

    System images are shipped without their key, so a missing key is normal. It is an error only if
    a program can't start without the old key, and `even_if_needed` is false.
    """
    store = Store.default()
    if replace_missing_key(store, even_if_needed):
        warn(
            f"{store.path} had no key, so it has a new one; run `asc seal` on any of its programs "
            f"that `asc status` doesn't list"
        )
    return store
