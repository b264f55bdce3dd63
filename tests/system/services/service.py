"""A service in the container, under the unit that its package ships."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.processes import eventually
from tests.system.services.container import Container

SIDES = ("plain", "hardened")


class Unit:
    def __init__(self, container: Container, unit: str) -> None:
        self.container, self.unit = container, unit

    def show(self, name: str) -> str:
        return self.container.check(f"systemctl show --value -p {name} {self.unit}").strip()

    def main_pid(self) -> int:
        return int(self.show("MainPID"))

    def pids(self) -> set[int]:
        """Returns the members of the unit's cgroup, under either layout of cgroups."""
        members = f"{self.show('ControlGroup')}/cgroup.procs"
        script = f"cd /sys/fs/cgroup; [ -e cgroup.procs ] || cd systemd; cat .{members}"
        return set(map(int, self.container.check(script).split()))

    def status(self, pid: int, name: str) -> str:
        lines = (self.container / f"/proc/{pid}/status").read_text().splitlines()
        return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))

    def journal(self) -> str:
        """Returns the unit's messages since the last restart or `skip_journal`."""
        query = f"--unit={self.unit} --output=cat --since=@{self._since:.6f}"
        return self.container.check(f"journalctl --sync; journalctl {query}")

    def skip_journal(self) -> None:
        # With a filter, journalctl's --after-cursor would also skip the first new entry.
        self._since = float(self.container.check("journalctl --sync; date +%s.%N"))

    def try_restart(self) -> bool:
        self.skip_journal()
        # The tests start a unit more often than its rate limit allows.
        self.container.run(f"systemctl reset-failed {self.unit}")
        return self.container.run(f"systemctl restart {self.unit}").status == 0

    def restart(self) -> None:
        assert self.try_restart(), self.journal()

    def stop(self) -> None:
        self.container.check(f"systemctl stop {self.unit}")

    def assert_active(self) -> None:
        """The unit is the stock one, and systemd has not had to restart it."""
        assert (self.show("ActiveState"), self.show("NRestarts")) == ("active", "0"), self.journal()
        assert self.show("FragmentPath").removeprefix("/usr").startswith("/lib/systemd/system/")
        assert self.show("DropInPaths") == ""


class Service(Unit):
    """A running unit whose processes all run one program."""

    def __init__(self, container: Container, unit: str, program: str) -> None:
        super().__init__(container, unit)
        self.program = container.check(f"realpath {program}").strip()
        self.is_hardened = False
        self.restart()
        self.plain_filters = int(self.status(self.main_pid(), "Seccomp_filters"))

    def added_filters(self, pid: int) -> int:
        return int(self.status(pid, "Seccomp_filters")) - self.plain_filters

    def harden(self, options: str = "") -> None:
        self.container.check(f"asc-install --in-place {options} {self.program}")
        self.is_hardened = True

    def stop_and_undo(self) -> None:
        self.stop()
        if self.is_hardened:
            self.container.check(f"asc undo {self.program}")
            self.is_hardened = False

    def assert_untraced(self, pid: int) -> None:
        """The process runs the program with no tracer, and has asc's filter only if hardened."""
        assert str((self.container / f"/proc/{pid}/exe").readlink()) == self.program
        assert self.status(pid, "TracerPid") == "0"
        assert (self.added_filters(pid) > 0) == self.is_hardened

    def assert_healthy(self, processes: int) -> None:
        """The stock unit is active with that many processes, and asc has had nothing to say."""
        self.assert_active()
        assert "asc:" not in self.journal()
        self.assert_untraced(self.main_pid())
        # A worker may still be starting, or a child exiting.
        eventually(lambda: len(self.pids()) == processes)
        for pid in self.pids():
            self.assert_untraced(pid)


@contextmanager
def installed(container: Container, unit: str, program: str, side: str) -> Iterator[Service]:
    """Hardens the program in place on the hardened side, and undoes that at the end."""
    service = Service(container, unit, program)
    try:
        if side == "hardened":
            service.harden()
        yield service
    finally:
        service.stop_and_undo()
