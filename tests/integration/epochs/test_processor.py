"""What the processor is free to choose is no divergence, and everything else still is one."""

import os

import pytest

from tests.integration.checks.workdir import assert_stopped
from tests.integration.epochs.modes import PROGRAMS, SECRET, TAINT, harden
from tests.support.requirements import need_processor

FIRST_CORE, LAST_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def on_one_core():
    """The program and its clones then preempt each other."""
    os.sched_setaffinity(0, {FIRST_CORE})


@pytest.fixture(scope="module")
def original(shared_lab):
    return shared_lab.compile(PROGRAMS / "processor.c", "-lm", "-Wl,-z,lazy")


@pytest.fixture(scope="module", params=["parallel", "sequential"])
def hardened(shared_lab, original, request):
    return harden(shared_lab, original, SECRET, TAINT, mode=request.param, more="epoch: 2")


@pytest.mark.quick_cases("parallel")
@pytest.mark.parametrize(
    "scenario",
    [
        *("xsave", "xsavec", "xsaveopt"),
        *("binding", "environment", "sent", "context", "signal", "core", "flags"),
    ],
)
def test_a_free_choice(shared_lab, original, hardened, scenario):
    if scenario.startswith("xsave"):
        need_processor(scenario, "avx2", "rdrand")
    out = shared_lab.same(original, hardened, scenario, str(LAST_CORE), preexec_fn=on_one_core)
    assert out == "done\n"


@pytest.mark.quick_cases("parallel-saved", "parallel-pointers")
@pytest.mark.parametrize("place", ["pointers", "status", "omitted", "saved"])
def test_a_true_divergence_in_the_same_place(shared_lab, original, hardened, place):
    need_processor("xsavec", "avx2", "rdrand")
    assert shared_lab.check(original, "diverge", place) == "done\n"
    result = shared_lab.run(hardened, "diverge", place)
    assert_stopped(result, "has not done what the program did", "other bytes")
