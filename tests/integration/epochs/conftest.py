import pytest

from tests.integration.epochs.modes import PACES


@pytest.fixture(scope="module", params=list(PACES))
def pace(request):
    return request.param
