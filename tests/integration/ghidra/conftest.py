import pytest

from tests.support.ghidra import ghidra_cache


@pytest.fixture(scope="session")
def with_ghidra(tmp_path_factory):
    """A fact cache that shares one real Ghidra process among many tests."""
    with ghidra_cache(tmp_path_factory.mktemp("facts")) as cache:
        yield cache
