"""The values of the options of `asc model`."""

import click
import pytest

from asc.commands.model_options import duration, page_counts, size


def test_sizes_have_binary_units():
    assert [size(text) for text in ("512", "4k", "3M", "2G")] == [512, 4096, 3 << 20, 2 << 30]


def test_page_counts_are_sorted_and_distinct():
    assert page_counts("16,4,16,8") == (4, 8, 16)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((size, text) for text in ("", "4KB", "-1", "1.5M")),
        *((page_counts, text) for text in ("", "4,", "4 8")),
        *((duration, text) for text in ("nan", "inf", "0", "2s")),
    ],
)
def test_a_bad_value_is_a_usage_error(parse, text):
    with pytest.raises(click.BadParameter):
        parse(text)
