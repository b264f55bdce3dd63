"""A star stays within one component of a path, and `**` spans any number of them."""

import pytest

from policygen.metapolicy.patterns import covers, escape, literal, matches, split_literal


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/a/*.log", "/a/x.log", True),
        ("/a/*.log", "/a/b/x.log", False),
        ("/a/**", "/a", True),
        ("/a/**", "/ab", False),
        ("/**/key", "/a/b/key", True),
        ("/ab*ba", "/aba", False),
        (r"/a\*", "/ab", False),
    ],
)
def test_matches(pattern, path, expected):
    assert matches(pattern, path) == expected


def test_an_escaped_path_has_no_wildcard():
    path = r"/a*/**/b\c"
    assert literal(escape(path)) == path
    assert matches(escape(path), path)
    assert split_literal(r"/a\*/b/*.log/c") == (["a*", "b"], ["*.log", "c"])


def test_a_pattern_covers_only_narrower_ones():
    assert covers("/a/**", "/a/b/*.log")
    assert covers("/a/*", "/a/*.log")
    assert not covers("/a/*.log", "/a/*")
    assert not covers("/a/*", "/a/**")


@pytest.mark.parametrize(
    ("pattern", "other", "path"),
    [("/a/*/b/**", "/a/**/b/c", "/a/x/y/b/c"), ("/a/*/**", "/a/**", "/a")],
)
def test_a_star_does_not_cover_any_number_of_components(pattern, other, path):
    assert matches(other, path)
    assert not matches(pattern, path)
    assert not covers(pattern, other)
    assert covers("/a/**", other)
