"""An LSM from before an upgrade of asc goes on serving its programs, and leaves with the last."""

import os

import pytest

from tests.integration.rules.test_states import ONE_AT_A_TIME
from tests.support.paths import CHECKOUT
from tests.support.processes import eventually
from tests.system.guest.daemon import ASCD, Daemon
from tests.system.kernel.clients import wait_until_idle
from tests.system.kernel.pins import lsms_of

RELEASED_ASCD = CHECKOUT / "build/release/rewriter/bin/ascd"
RULES = 'allow: [{call: open, path: "$LAB/data/**"}, {call: exec, path: "$LAB/driver.asc"}]'


def load_the_released_lsm(lab, daemon):
    daemon.stop()
    lab.check(ASCD, "--unload")
    released = Daemon(daemon.store_path, program=RELEASED_ASCD).start()
    return released.stop


def keep_the_present_lsm(lab, daemon):
    def make_it_another_build():
        daemon.stop()
        (lsm,) = lsms_of(daemon)
        lsm.rename(f"{lsm}0")

    return make_it_another_build


@pytest.mark.slow
@pytest.mark.parametrize("before_upgrade", [load_the_released_lsm, keep_the_present_lsm])
def test_a_program_outlives_an_upgrade(harness, daemon, before_upgrade):
    lab = harness.lab
    harness.fresh("data", {"a": "", "b": ""})
    lab.write("first", ""), lab.write("second", ""), lab.write("third", "")
    # The file must exist, so that the exec rule is known to match no script.
    harness.harden(None).harden(RULES + ONE_AT_A_TIME)
    wait_until_idle(daemon)
    upgrade = before_upgrade(lab, daemon)
    with harness.run() as driver:
        assert driver.open("data/a", 0) == 3
        upgrade()
        assert driver.opens("first") == "EACCES"
        daemon.start()
        assert driver.opens("second") == "EACCES"
        daemon.stop()
        assert driver.opens("third") == "EACCES"
        daemon.start()

        path = os.fsencode(harness.hardened).hex()
        driver.process.stdin.write(f"59 b{path} v{path}00 0\n")
        assert driver.getpid() == driver.process.pid
        with harness.run() as newer:
            assert newer.open("data/a", 0) == 3
            status = daemon.status()
            assert (status["processes"], status["processes_under_older_lsms"]) == (1, 1)
            # It is still in the state that it had before its exec.
            assert driver.open("data/b", 0) == "ended"
            driver.process.wait()
            eventually(lambda: len(lsms_of(daemon)) == 1)
    events = lab.events()
    assert [(event["rule"], event["target"]) for event in events] == [
        *(("path", str(lab / name)) for name in ("first", "second", "third")),
        ("state", str(lab / "data/b")),
    ]
    assert all("meta.yaml:" in event["source"] and "libc" in event["object"] for event in events)
