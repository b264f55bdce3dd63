"""The pieces of text that several messages share."""

from policygen.phrases import counted, listing, printable


def test_a_listing_is_sorted_and_counts_what_it_leaves_out():
    assert listing("cab", shown=3) == "a, b, c"
    assert listing("dcab", shown=2) == "a, b and 2 more"


def test_only_one_is_singular():
    assert [counted(count, "site") for count in (0, 1, 2)] == ["0 sites", "1 site", "2 sites"]


def test_control_characters_are_escaped_and_letters_are_not():
    assert printable("é\n\x1b[2J") == "é\\n\\x1b[2J"
