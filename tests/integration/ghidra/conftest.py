import pytest

from tests.support.ghidra import ghidra_cache


@pytest.fixture(scope="session")
def with_ghidra(tmp_path_factory):
    """A cache of facts behind which one real Ghidra serves many tests."""
    with ghidra_cache(tmp_path_factory.mktemp("facts")) as cache:
        yield cache
