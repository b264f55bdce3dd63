"""The open flags that glibc may derive from a stream's mode."""

from os import O_APPEND, O_CLOEXEC, O_CREAT, O_RDONLY, O_RDWR, O_WRONLY

from policygen.program.arguments import _flags_for


def test_each_prefix_of_a_mode_counts():
    assert _flags_for("rb+e") == {O_RDONLY, O_RDWR, O_RDWR | O_CLOEXEC}


def test_a_plus_replaces_the_access_mode():
    assert _flags_for("a+") == {O_WRONLY | O_CREAT | O_APPEND, O_RDWR | O_CREAT | O_APPEND}


def test_an_invalid_mode_opens_nothing():
    assert _flags_for("x") == set()
