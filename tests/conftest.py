import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
from tests.support import NOBODY, Lab  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    """One store for all workers, so that libc is analysed once. Every user can reach it."""
    if hasattr(config, "workerinput"):
        return
    root = Path(tempfile.mkdtemp(prefix="asc-tests-")).resolve()
    root.chmod(0o755)
    config.add_cleanup(lambda: shutil.rmtree(root, ignore_errors=True))
    os.environ.update(ASC_HOME=str(root / "store"), XDG_STATE_HOME=str(root / "state"))
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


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
