"""Runs a test in each mode of epoch replay."""

import pytest

from tests.integration.epochs.modes import MODES


@pytest.fixture(scope="module", params=list(MODES))
def mode(request):
    return request.param
