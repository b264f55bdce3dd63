import pytest

from tests.upgrades.scene import Scene


@pytest.fixture
def scene(lab):
    return Scene(lab.use_own_store())
