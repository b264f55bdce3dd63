"""Parses the values of the options of `asc model`."""

import math
import re

import click

from asc.model.geometry import KIB


def size(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,15})([KMG]?)", text.upper())):
        raise click.BadParameter(f"{text!r} is not a size; write it as 4096, 4K, 512M or 2G")
    return int(int(match[1]) * KIB ** ("", "K", "M", "G").index(match[2]))


def page_counts(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", text):
        raise click.BadParameter(f"{text!r} is not a list of numbers; write it as 4,8,16")
    return tuple(sorted(set(map(int, text.split(",")))))


def duration(text: str) -> float:
    """Parses a positive number. click.FloatRange would accept NaN."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 1e-9 <= value <= 1e9:
        raise click.BadParameter(
            f"{text!r} is not a duration; give a positive number, with no unit"
        )
    return value
