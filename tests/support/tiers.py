"""A pytest plug-in that marks some cases of a parametrized test as slow.

`make test` leaves out whatever is marked `slow`. Two more markers choose cases by a part of their
id, so that a test with many expensive cases keeps a few in `make test`:

    @pytest.mark.slow_cases("static")   # the cases with "static" in their id are slow
    @pytest.mark.quick_cases("gzip")    # all cases are slow but those with "gzip" in their id
"""

import pytest


def _is_named_by(marker, item):
    return any(part in item.callspec.id for part in marker.args)


def pytest_itemcollected(item):
    if any(_is_named_by(marker, item) for marker in item.iter_markers("slow_cases")) or any(
        not _is_named_by(marker, item) for marker in item.iter_markers("quick_cases")
    ):
        item.add_marker(pytest.mark.slow)
