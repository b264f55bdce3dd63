import pytest

from tests.support.actor import Stage
from tests.support.lab import Lab
from tests.support.paths import CHECKOUT


@pytest.fixture(scope="session")
def actor():
    return Lab().compile(CHECKOUT / "tests/programs/actor.c", name="actor")


@pytest.fixture
def stage(lab, actor):
    return Stage(lab, actor)


@pytest.fixture(scope="module")
def shared_stage(shared_lab, actor):
    return Stage(shared_lab, actor)
