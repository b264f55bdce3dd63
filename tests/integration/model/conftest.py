"""A reference log of gzip, which all tests of the model share."""

from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.reference_logs import record
from tests.support.requirements import need


@pytest.fixture(scope="session")
def gzip():
    return Path(need("gzip"))


@pytest.fixture(scope="session")
def gzip_log(gzip):
    lab = Lab()
    return record(lab, gzip, lab.write("text", "to be packed\n" * 200))
