import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
from asc.store.store import Store  # noqa: E402
from tests.support.lab import Lab  # noqa: E402
from tests.support.processes import NOBODY  # noqa: E402
from tests.system.guest import IN_GUEST  # noqa: E402
from tests.system.guest.daemon import Daemon  # noqa: E402

pytest_plugins = ["tests.support.requirements"]

KERNEL_TESTS = Path(__file__).parent / "system/kernel"
# They are run by name, with `make test-packaging`.
collect_ignore = ["system/distributions"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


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
    config.addinivalue_line(
        "markers", "tracer_only(reason): about the tracer's own mechanism, so not for the kernel"
    )
    config.addinivalue_line("markers", "left_to_the_tracer: ascd declines one of its programs")
    if uses_kernel(config) and not (IN_GUEST or config.getoption("collectonly")):
        raise pytest.UsageError("--back-end kernel runs only in a guest; use `make test-kernel`")
    share_a_store(config)


def share_a_store(config):
    """One store for all workers, so that libc is analysed once. Every user can reach it."""
    if hasattr(config, "workerinput"):
        return
    root = Path(tempfile.mkdtemp(prefix="asc-tests-")).resolve()
    root.chmod(0o755)
    config.add_cleanup(lambda: shutil.rmtree(root, ignore_errors=True))
    os.environ.update(ASC_HOME=str(root / "store"), XDG_STATE_HOME=str(root / "state"))
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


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


@pytest.fixture
def lab():
    return Lab()


@pytest.fixture(scope="module")
def shared_lab():
    return Lab()


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def unprivileged():
    return NOBODY if os.geteuid() == 0 else None


@pytest.fixture(params=["root", "unprivileged"])
def user(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[False, True], ids=["filter", "tracer"])
def traced(request):
    return request.param
