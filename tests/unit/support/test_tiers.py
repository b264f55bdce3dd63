"""The markers that choose slow cases by their ids."""

import pytest


def is_slow(request):
    return bool(request.node.get_closest_marker("slow"))


@pytest.mark.slow_cases("static", "musl")
@pytest.mark.parametrize("build", ["gcc -pie", "gcc -static", "musl-gcc -pie"])
def test_slow_cases_are_those_that_are_named(request, build):
    assert is_slow(request) == (build != "gcc -pie")


@pytest.mark.quick_cases("gzip", "xz")
@pytest.mark.parametrize("name", ["gzip", "xz", "perl"])
def test_quick_cases_leave_all_others_slow(request, name):
    assert is_slow(request) == (name == "perl")
