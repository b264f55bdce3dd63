"""The analysis computes and branches as the processor does."""

import random

import pytest

from tests.integration.soundness.check import harden, install_options, seed_cases
from tests.integration.soundness.generator.instructions import assembly
from tests.support.results import Result, policy_of

FUNCTIONS = 50


@pytest.mark.parametrize("seed", seed_cases())
def test_seed(lab, seed):
    text = assembly(random.Random(seed), FUNCTIONS)
    lab.check("gcc", "-nostdlib", "-static-pie", "-o", "app", lab.write("app.s", text))
    hardened = harden(lab, lab / "app", *install_options())
    assert lab.run(lab / "app") == lab.run(hardened) == Result(0, "", "")
    # A policy that ruled nothing out would pass too.
    sites = policy_of(hardened)["sites"]
    assert len(sites) < text.count("syscall")
    assert any("1" in site["arguments"] for site in sites)
