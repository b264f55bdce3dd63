"""The Ghidra that `make ghidra` fetches, for any test that wants a real one."""

import contextlib

from policygen.ghidra.cache import GhidraCache, GhidraSettings
from policygen.ghidra.locate import locate
from policygen.ghidra.maven import JAR
from tests.support.on_demand import made_on_demand
from tests.support.paths import CHECKOUT
from tests.support.requirements import need

DIRECTORY = CHECKOUT / "build/ghidra"


def fetched_jar():
    """A test that calls this must be marked as slow, so that `make test` never fetches Ghidra."""
    jar = made_on_demand(DIRECTORY / JAR, "ghidra")
    need("javac")
    return jar


def lend_ghidra(store):
    """Makes `asc install --ghidra` work with this store."""
    jar = fetched_jar()
    store.prepare()
    store.ghidra.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (store.ghidra / JAR).symlink_to(jar)


def ghidra_cache(directory):
    """For `analyse`. Within one `with` statement, Ghidra starts only once."""
    return GhidraCache(directory, GhidraSettings(locate(fetched_jar().parent), 240))
