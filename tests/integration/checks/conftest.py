import pytest

from tests.integration.checks.office import Office, harden_clerk
from tests.support.lab import Lab


@pytest.fixture(scope="session")
def clerks():
    return Lab()


@pytest.fixture(scope="session")
def clerk(clerks):
    return harden_clerk(clerks, "speculative")


@pytest.fixture(scope="session")
def sequential(clerks):
    return harden_clerk(clerks, "sequential", "speculate: false")


@pytest.fixture(scope="session")
def original(clerks, clerk):
    return clerks / "clerk"


@pytest.fixture
def office(clerks):
    return Office(clerks)
