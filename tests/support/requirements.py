"""What a test needs from the machine, and what happens if the machine lacks it.

A test that can't run is skipped. If ASC_TESTS_MUST_RUN is set, as it is in CI, such a test fails
instead, unless it only lacks a feature of the processor. This module is also a pytest plug-in.
"""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import MUST_RUN

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
_LACKS_HARDWARE = "needs a processor with"


def need(program):
    """Returns the program's path, or skips the test."""
    return shutil.which(program) or pytest.skip(f"needs {program}")


def need_processor(*flags):
    """Skips the test unless /proc/cpuinfo lists all these flags. CI accepts no other skip."""
    if missing := set(flags) - CPU_FLAGS:
        pytest.skip(f"{_LACKS_HARDWARE} {', '.join(sorted(missing))}")


def _fail_if_skipped(report):
    if report.skipped and os.environ.get(MUST_RUN):
        # pytest reports an expected failure as a skip too, with the reason in `wasxfail`.
        is_xfail = vars(report).pop("wasxfail", None) is not None
        reason = "expected to fail" if is_xfail else report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(_LACKS_HARDWARE):
            report.outcome, report.longrepr = "failed", f"{MUST_RUN} forbids a skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
