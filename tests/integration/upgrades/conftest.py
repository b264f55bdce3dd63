"""The fixture that the upgrade tests share."""

import pytest

from tests.integration.upgrades.scenario import UpgradeScenario


@pytest.fixture
def scenario(lab):
    return UpgradeScenario(lab.use_own_store())
