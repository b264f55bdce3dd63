"""A pytest plug-in that marks some cases of a parametrized test as slow.

`make test` leaves out whatever is marked `slow`. Two more markers choose cases by a part of their
id, so that a test with many expensive cases keeps a few in `make test`:

    @pytest.mark.slow_cases("static")   # the cases with "static" in their id are slow
    @pytest.mark.quick_cases("gzip")    # all cases are slow but those with "gzip" in their id
"""

import pytest


def _cases_named_by(marker, cases):
    named = set()
    for part in marker.args:
        # Otherwise a renamed case could take a whole test out of `make test` unnoticed.
        if not (matches := {case for case in cases if part in case.callspec.id}):
            pytest.fail(f"no case of {cases[0].originalname} has {part!r} in its id", pytrace=False)
        named |= matches
    return named


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    cases = yield
    # pytest makes a list of all the cases of one test function, whichever of them were selected.
    if isinstance(cases, list) and cases:
        slow = set()
        if marker := cases[0].get_closest_marker("slow_cases"):
            slow |= _cases_named_by(marker, cases)
        if marker := cases[0].get_closest_marker("quick_cases"):
            slow |= set(cases) - _cases_named_by(marker, cases)
        for case in slow:
            case.add_marker(pytest.mark.slow)
    return cases
