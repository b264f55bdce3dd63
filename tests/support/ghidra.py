"""The Ghidra that `make ghidra` has fetched, for any test that wants a real one."""

import contextlib

import pytest

from policygen.ghidra.cache import GhidraCache, GhidraSettings
from policygen.ghidra.locate import locate
from policygen.ghidra.maven import JAR
from tests.support.paths import CHECKOUT
from tests.support.requirements import need

DIRECTORY = CHECKOUT / "build/ghidra"


def fetched_jar():
    need("javac")
    if not (DIRECTORY / JAR).exists():
        pytest.skip("needs Ghidra, which `make ghidra` fetches")
    return DIRECTORY / JAR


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
