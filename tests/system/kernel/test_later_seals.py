"""A packaged program's way through ascd: unsealed, sealed in the store, and stale."""

import pytest

from tests.integration.upgrades.scenario import ONE_FILE, PROGRAM, UpgradeScenario
from tests.support.paths import ASC
from tests.system.guest import SLOWDOWN


@pytest.mark.left_to_the_tracer
@pytest.mark.timeout(300 * SLOWDOWN)
def test_the_kernel_takes_only_a_current_seal(lab, restart):
    scenario, program = UpgradeScenario(lab), lab.workspace() / "app"
    original, other = lab.compile(PROGRAM, scenario.library), lab.write("other", "")
    options = ["--unsealed", "--store", lab.store.path, "--meta", lab.meta(ONE_FILE)]
    lab.check(ASC, "install", *options, "-o", program, original)
    daemon = restart("--protect", program.parent)

    def opens():
        """What it can open, and how many of those starts the kernel took."""
        before = daemon.status()["admitted"]
        results = [lab.check(program, "open", path) for path in (lab / "app.c", other)]
        return results, daemon.status()["admitted"] - before

    with pytest.raises(PermissionError):
        lab.run(program)
    lab.check(ASC, "seal", program)
    assert opens() == (["1", "0"], 2)
    scenario.upgrade()
    assert opens() == (["1", "0"], 0)
    assert lab.check(original, "open", other) == "1"
