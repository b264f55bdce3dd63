"""The set-up of a test run, and the fixtures that any test may use."""

import compileall
import gc
import os
import resource
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
from asc.store.store import Store  # noqa: E402
from tests.support.analysis_cache import link_cache  # noqa: E402
from tests.support.fork_server import ForkServer  # noqa: E402
from tests.support.lab import Lab  # noqa: E402
from tests.support.paths import CHECKOUT  # noqa: E402
from tests.support.processes import NOBODY  # noqa: E402
from tests.system.guest import IN_GUEST  # noqa: E402

pytest_plugins = ["tests.support.back_ends", "tests.support.requirements", "tests.support.tiers"]

# These tests need root and the Debian package, so `make test-packaging` runs them by name.
collect_ignore = ["system/distributions"]
# These boot a container, so `make test-services` runs them by name.
collect_ignore += ["system/guides", "system/services"]
# These boot a virtual machine, so `make test-vm` runs them by name.
collect_ignore += ["system/vm"]
# These need a kernel that audits, so `make test-audit` runs them by name, in a guest.
collect_ignore += ["system/audit"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    # A guest sees the checkout read-only.
    sys.dont_write_bytecode = IN_GUEST
    if hasattr(config, "workerinput"):
        return  # A worker of pytest-xdist inherits the rest from its controller.
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    store = _create_shared_store(config)
    if not IN_GUEST:
        link_cache(store.facts)
        # Under PYTHONDONTWRITEBYTECODE, each new process would compile all that it imports.
        for package in ("asc", "benchmarks", "policygen", "rewriter"):
            compileall.compile_dir(CHECKOUT / package, quiet=1)


def _create_shared_store(config):
    """Every lab lies beside this store, in a directory that every user can reach."""
    root = Path(tempfile.mkdtemp(prefix="asc-tests-")).resolve()
    root.chmod(0o755)
    config.add_cleanup(lambda: shutil.rmtree(root, ignore_errors=True))
    os.environ.update(ASC_HOME=str(root / "store"), XDG_STATE_HOME=str(root / "state"))
    (root / "store").mkdir()
    return Store(root / "store")


def pytest_collection_finish(session):
    # The modules and the tests live to the end, so the garbage collector need not scan them.
    gc.freeze()
    session.config.add_cleanup(gc.unfreeze)


@pytest.fixture(scope="session", autouse=True)
def _fork_server():
    Lab.fork_server = ForkServer(Lab().options()["env"])
    yield
    Lab.fork_server.stop()


@pytest.fixture(scope="session", autouse=True)
def _tracers_keep_to_their_filters():
    """A tracer survives a call that its own filter refuses, so a test could miss that."""
    root = Store.default().path.parent
    yield
    for pattern in ("store/log.jsonl*", "*/store/log.jsonl*", "state/asc/log.jsonl*"):
        for log in filter(Path.is_file, root.glob(pattern)):
            lines = log.read_bytes().splitlines()
            assert not [line for line in lines if b'"rule": "tracer"' in line]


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
