"""Builds two versions of a program, and runs them in tandem."""

import json

from tests.support.paths import CHECKOUT
from tests.support.results import Result

PATCHES = CHECKOUT / "samples/patches"
PROGRAMS = CHECKOUT / "tests/integration/tandem/programs"


def build_both(lab, source, *flags, **options):
    """Compiles the source twice, the second time with PATCHED defined."""
    old = lab.compile(source, *flags, name="old", **options)
    return old, lab.compile(source, *flags, "-DPATCHED", name="new", **options)


def tandem(lab, old, new, *arguments, rules=None, flags=(), **options):
    """Runs `asc tandem`, and returns its result and its JSON report."""
    report = lab.workspace() / "report.json"
    if isinstance(rules, list):
        rules = lab.write("rules.yaml", "rules:\n" + "".join(f"  - {rule}\n" for rule in rules))
    flags = [*flags, "--report", report, *["--rules", rules] * bool(rules)]
    result = lab.asc("tandem", *flags, old, new, "--", *arguments, **options)
    return result, json.loads(report.read_text() or "null")


def assert_agree(lab, old, new, *arguments, out=None, **options):
    result, report = tandem(lab, old, new, *arguments, **options)
    assert result == Result(0, result.out if out is None else out, ""), result
    assert report["calls"] > 0
    return result.out


def deviation(lab, old, new, *arguments, **options):
    """Asserts that the programs deviate, and returns the deviation with the run's output."""
    result, report = tandem(lab, old, new, *arguments, **options)
    assert result.status == 1, result
    assert "asc: deviation" in result.err
    return report["deviation"] | {"out": result.out, "err": result.err}
