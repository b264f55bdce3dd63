import pytest

from tests.integration.rules.actor import Stage
from tests.support import CHECKOUT, Lab


@pytest.fixture(scope="session")
def actor():
    return Lab().compile(CHECKOUT / "tests/programs/actor.c", name="actor")


@pytest.fixture
def stage(lab, actor):
    return Stage(lab, actor)


@pytest.fixture(scope="module")
def shared_stage(shared_lab, actor):
    return Stage(shared_lab, actor)
