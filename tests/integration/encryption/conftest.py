"""Fixtures for a program with many code pages, encrypted with and without a page limit."""

import functools

import pytest

from tests.integration.encryption.encrypted_programs import WIDE, encrypt


@pytest.fixture(scope="module")
def wide(shared_lab):
    return shared_lab.compile(WIDE, name="wide")


@pytest.fixture(scope="module")
def encrypted_wide(shared_lab, wide):
    return functools.cache(lambda limit=None: encrypt(shared_lab, wide, limit=limit))


@pytest.fixture(params=[None, 4], ids=["whole", "paged"])
def limit(request):
    return request.param
