"""The `ascd` command, which executes the compiled daemon."""

import os
import sys

from policygen.errors import AscError
from rewriter.native import daemon_path


def main() -> None:
    try:
        os.execv(daemon_path(), ["ascd", *sys.argv[1:]])
    except AscError as error:
        sys.exit(f"ascd: {error}")
