import os

import pytest

pytest.register_assert_rewrite(
    "tests.system.vm.host",
    *(f"tests.system.services.{name}" for name in ("host", "service", "workloads")),
)


@pytest.fixture(scope="session", autouse=True)
def _root():
    if os.geteuid() != 0:
        pytest.skip("needs root")
