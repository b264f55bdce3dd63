"""A stored recipe accepts only the fields and types that asc writes."""

import pytest

from policygen.policy.recipe import Recipe


def test_overrides_replace_only_their_own_fields():
    assert Recipe(audit=True).overridden({"ghidra": True}) == Recipe(audit=True, ghidra=True)


@pytest.mark.parametrize("overrides", [{"colour": "red"}, {"audit": 1}, {"meta_text": None}])
def test_an_unknown_field_or_type_is_refused(overrides):
    with pytest.raises(ValueError, match="unknown field"):
        Recipe().overridden(overrides)
