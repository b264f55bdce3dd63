"""What the processor is free to choose is no divergence, and everything else still is one."""

import os

import pytest

from tests.integration.checks.office import assert_stopped
from tests.integration.epochs.modes import CPU_FLAGS, PROGRAMS, SECRET, TAINT, harden

FIRST_CORE, LAST_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def needs(*flags):
    return pytest.mark.skipif(not set(flags) <= CPU_FLAGS, reason=f"needs a processor with {flags}")


def on_one_core():
    """The program and its clones then preempt each other."""
    os.sched_setaffinity(0, {FIRST_CORE})


@pytest.fixture(scope="module")
def original(shared_lab):
    return shared_lab.compile(PROGRAMS / "processor.c", "-lm", "-Wl,-z,lazy")


@pytest.fixture(scope="module", params=["parallel", "sequential"])
def hardened(shared_lab, original, request):
    return harden(shared_lab, original, SECRET, TAINT, pace=request.param, more="epoch: 2")


@pytest.mark.parametrize(
    "habit",
    [
        *(
            pytest.param(form, marks=needs(form, "avx2", "rdrand"))
            for form in ("xsave", "xsavec", "xsaveopt")
        ),
        *("binding", "environment", "sent", "context", "signal", "core", "flags"),
    ],
)
def test_a_free_choice(shared_lab, original, hardened, habit):
    out = shared_lab.same(original, hardened, habit, str(LAST_CORE), preexec_fn=on_one_core)
    assert out == "done\n"


@needs("xsavec", "avx2", "rdrand")
@pytest.mark.parametrize("place", ["pointers", "status", "omitted", "saved"])
def test_a_true_divergence_in_the_same_place(shared_lab, original, hardened, place):
    assert shared_lab.check(original, "diverge", place) == "done\n"
    result = shared_lab.run(hardened, "diverge", place)
    assert_stopped(result, "has not done what the program did", "other bytes")
