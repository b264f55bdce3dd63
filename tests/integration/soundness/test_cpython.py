"""Debian's python3, hardened, passes each case of CPython's own tests that the original passes."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.integration.soundness.sandbox import sandboxed
from tests.support.lab import Lab
from tests.support.paths import CHECKOUT

pytestmark = pytest.mark.slow

MODULES = ("test_os", "test_socket", "test_subprocess", "test_threading", "test_signal")
PYTHON = Path("/usr/bin/python3").resolve()
LIBRARY = Path("/usr/lib", PYTHON.name)
SUITES = (LIBRARY / "test", CHECKOUT / "build/debian/usr/lib" / PYTHON.name / "test")
RUNNER = Path(__file__).with_name("cpython_runner.py")
POLICIES = {"default": None, "listed": f'libraries: ["{LIBRARY}/lib-dynload/*.so"]'}
SECONDS = 400


@dataclass(frozen=True)
class Run:
    passed: set[str]
    others: dict[str, str]  # what each case that failed or was skipped said
    status: int
    output: str


def run_module(lab, python, suite, module):
    directory = lab.workspace()
    report, runner = directory / "report.jsonl", shutil.copy(RUNNER, directory)
    report.touch()
    # Some cases start an interpreter that ignores PYTHONPATH, and import the suite there.
    mount = ("--ro-bind", suite, LIBRARY / "test")
    done = subprocess.run(
        sandboxed(lab, *mount, python, runner, module, report, str(SECONDS)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="backslashreplace",
        check=False,
        **lab.options(cwd=directory, env={"LC_ALL": "C.UTF-8", "TMPDIR": "/tmp"}),
    )
    verdicts = [json.loads(line) for line in report.read_text().splitlines()]
    others = {case: verdict for case, verdict in verdicts if verdict}
    passed = {case for case, _ in verdicts} - others.keys()
    return Run(passed, others, done.returncode, done.stdout[-3000:])


def run_modules(lab, python, suite):
    """Runs the modules side by side, since they mostly sleep."""
    with ThreadPoolExecutor(len(MODULES)) as pool:
        return list(pool.map(lambda module: run_module(lab, python, suite, module), MODULES))


def assert_children_are_copies(lab, python):
    child = """
import os, socket
print(os.readlink("/proc/self/exe"), socket.if_nameindex(), os.path.exists("/dev/vsock"))
"""
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert lab.check(*sandboxed(lab, python, "-c", parent)) == f"{python} [(1, 'lo')] False\n"


@pytest.fixture
def suite(lab):
    """Assembles the `test` package, which Debian splits between two of its packages."""
    if not (PYTHON.exists() and any((part / "test_os.py").exists() for part in SUITES)):
        pytest.skip(f"needs lib{PYTHON.name}-testsuite")
    for part in filter(Path.exists, reversed(SUITES)):
        shutil.copytree(part, lab / "suite", symlinks=True, dirs_exist_ok=True)
    return lab / "suite"


# This is a single test, because each of pytest's workers would otherwise run the original again.
@pytest.mark.timeout(4 * SECONDS)
def test_what_passes_still_passes(lab, root, suite):
    python = shutil.copy(PYTHON, lab / "python3")
    assert_children_are_copies(lab, python)
    originals = run_modules(lab, python, suite)
    for original in originals:
        assert original.passed, original.output
        assert original.status == 0, original.output

    # Each policy takes a minute, so the default is the tighter one, which has more to get wrong.
    for policy in os.environ.get("POLICIES", "listed").split():
        own = Lab().use_own_store()
        python = own.harden(PYTHON, POLICIES[policy], output=own / "python3")
        assert_children_are_copies(own, python)
        faults = []
        for module, original, run in zip(
            MODULES, originals, run_modules(own, python, suite), strict=True
        ):
            print(f"{module}: {len(original.passed)} pass, and {len(run.passed)} under {policy}")
            lost = sorted(original.passed - run.passed)
            faults += [f"{case}: {run.others.get(case, 'never ended')}" for case in lost]
            faults += [f"{module} ended with {run.status}: {run.output}"] * bool(run.status)
        # A case may overlook that one of its children was killed.
        faults += map(json.dumps, own.events())
        assert not faults, "\n".join([f"under the {policy} policy:", *faults])
