"""Defines what a hardened file stores. docs/reference/formats.md describes the format.

The C build imports this package to generate asc_format.h, so neither it nor the modules that it
imports may need a third-party library.
"""

# ruff: noqa: F403

from rewriter.format.constants import *
from rewriter.format.extensions import *
from rewriter.format.record import *
from rewriter.format.recorder import *
from rewriter.format.rules import *
from rewriter.format.segment import *
from rewriter.format.table import *
