"""Where the tests find the checkout and the `asc` command."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
ASC = Path(sys.executable).with_name("asc")
