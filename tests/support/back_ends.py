"""A pytest plug-in that runs the same tests of rules under the tracer or under the kernel."""

import pytest

from asc.store.store import Store
from tests.support.lab import Lab
from tests.support.paths import CHECKOUT
from tests.system.guest import IN_GUEST
from tests.system.guest.daemon import Daemon

KERNEL_TESTS = CHECKOUT / "tests/system/kernel"


def pytest_addoption(parser):
    parser.addoption(
        "--back-end",
        choices=("tracer", "kernel"),
        default="tracer",
        help="what enforces deep rules; kernel needs a guest (`make test-kernel`)",
    )


def uses_kernel(config):
    return config.getoption("back_end") == "kernel"


def pytest_configure(config):
    if uses_kernel(config) and not (IN_GUEST or config.getoption("collectonly")):
        raise pytest.UsageError("--back-end kernel runs only in a guest; use `make test-kernel`")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.is_relative_to(KERNEL_TESTS) and not uses_kernel(config)) or None


def pytest_collection_modifyitems(config, items):
    def is_for_the_other_back_end(item):
        if uses_kernel(config):
            return item.get_closest_marker("tracer_only")
        # A file that is named on the command line is collected regardless.
        return item.path.is_relative_to(KERNEL_TESTS)

    if others := list(filter(is_for_the_other_back_end, items)):
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if not is_for_the_other_back_end(item)]


@pytest.fixture(scope="session", autouse=True)
def daemon(pytestconfig):
    """The shared store's ascd, or None under the tracer."""
    if not uses_kernel(pytestconfig):
        yield None
        return
    store = Store.default()
    store.prepare()
    Lab.daemon = Daemon(store).start()
    yield Lab.daemon
    Lab.daemon.stop()


@pytest.fixture(autouse=True)
def _running_daemon_and_empty_log(daemon, request):
    """A test may leave the daemon stopped. One under which it ends by itself fails."""
    if daemon:
        declined = daemon.status()["declined"]
        Lab().clear_log()
    yield
    if daemon and daemon.process and daemon.process.poll() is None:
        # Otherwise a test could pass without ever meeting the kernel's rules.
        is_expected = request.node.get_closest_marker("left_to_the_tracer")
        assert is_expected or daemon.status()["declined"] <= declined, "left to the tracer"
    if daemon and not daemon.process:
        daemon.start()
    elif daemon and daemon.process.poll() is not None:
        status, output = daemon.stop(), daemon.output()
        daemon.start()
        pytest.fail(f"ascd ended with status {status}\n{output}", pytrace=False)
