import pytest

from tests.support.lab import Lab
from tests.support.paths import CHECKOUT
from tests.support.syscall_driver import Harness


@pytest.fixture(scope="session")
def driver():
    return Lab().compile(CHECKOUT / "tests/programs/syscall_driver.c", name="driver")


@pytest.fixture
def harness(lab, driver):
    return Harness(lab, driver)


@pytest.fixture(scope="module")
def shared_harness(shared_lab, driver):
    return Harness(shared_lab, driver)
