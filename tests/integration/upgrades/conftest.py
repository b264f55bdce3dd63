import pytest

from tests.integration.upgrades.scene import Scene


@pytest.fixture
def scene(lab):
    return Scene(lab.use_own_store())
