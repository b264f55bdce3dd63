import pytest

from tests.epochs.modes import PACES


@pytest.fixture(scope="module", params=list(PACES))
def pace(request):
    return request.param
