"""Under ASC_TESTS_MUST_RUN a skip fails the run, unless the processor lacks a feature."""

import re
import sys

from tests.support import MUST_RUN
from tests.support.paths import CHECKOUT

IMPORTS = "import pytest\nfrom tests.support.requirements import need, need_processor\n"
SKIPS = {
    "body": "def test(): need('no-such-program')",
    "fixture": "@pytest.fixture\ndef lacking(): pytest.skip()\ndef test(lacking): pass",
    "marker": "@pytest.mark.skipif(True, reason='lacking')\ndef test(): pass",
    "module": "pytest.importorskip('no_such_module')",
    "no_parameters": "@pytest.mark.parametrize('case', [])\ndef test(case): pass",
    "xfail": "@pytest.mark.xfail\ndef test(): assert False",
}
HARDWARE = """
def test_lacking(): need_processor('sse2', 'no_such_flag')
def test_present(): need_processor('sse2')
"""


def run_pytest(lab, modules, must_run):
    """Returns its status, and the number of tests with each outcome."""
    for name, text in modules.items():
        lab.write(f"test_{name}.py", IMPORTS + text)
    options = ["-q", "-p", "tests.support.requirements", "--continue-on-collection-errors"]
    env = {MUST_RUN: must_run, "PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = lab.run(sys.executable, "-m", "pytest", *options, env=env)
    counts = re.findall(r"(\d+) (\w+)", result.out.splitlines()[-1])
    return result.status, {outcome: int(count) for count, outcome in counts}


def test_a_skip_passes_by_default(lab):
    assert run_pytest(lab, SKIPS, "") == (0, {"skipped": 5, "xfailed": 1})


def test_each_kind_of_skip_fails(lab):
    assert run_pytest(lab, SKIPS, "1") == (1, {"failed": 2, "errors": 4})


def test_a_test_that_lacks_hardware_is_still_skipped(lab):
    assert run_pytest(lab, {"hardware": HARDWARE}, "1") == (0, {"passed": 1, "skipped": 1})
