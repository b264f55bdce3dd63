import pytest

from tests.integration.rules.conftest import driver, harness, servers, shared_harness  # noqa: F401
from tests.system.guest.daemon import Daemon


@pytest.fixture
def restart(daemon):
    """Runs the store's ascd with other options until the test ends."""
    others = []

    def start(*options):
        for running in (daemon, *others):
            running.stop()
        others.append(Daemon(daemon.store_path, *options))
        return others[-1].start()

    yield start
    for other in others:
        other.stop()
