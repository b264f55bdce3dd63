"""Finds out whether the kernel verifier or the tracer enforces a store's deep rules, and why."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asc.store.locations import SYSTEM_STORE
from asc.store.services import has_systemd
from asc.store.store import Store
from policygen.errors import AscError
from policygen.policy import Policy
from policygen.policy.summary import kernel_obstacles
from policygen.rules.lsm_support import needs_each_probe
from rewriter.native import daemon_path

# These are for the states that `systemctl is-enabled` prints.
_STOPPED_BY_CHOICE = {
    "disabled": "ascd.service is disabled; run `systemctl enable --now ascd`",
    "masked": "ascd.service is masked; run `systemctl unmask ascd; systemctl enable --now ascd`",
}


@dataclass(frozen=True)
class BackEnd:
    reason: str
    daemon: dict[str, Any] | None = None  # The output of `ascd --status`, if ascd is running.

    @property
    def name(self) -> str:
        return "kernel" if self.daemon else "tracer"

    def obstacles(self, policy: Policy, audit: bool = False) -> list[str]:
        """Returns why ascd would not take this policy's rules at a start now, or nothing."""
        if not self.daemon:
            return [self.reason]
        found = kernel_obstacles(policy, audit)
        if needs_each_probe(policy.rules) and not self.daemon["takes_states"]:
            found.append(
                "state and `connect` rules need a kernel that is booted with preempt=voluntary "
                "or none"
            )
        return found


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False, env={})


def _complaint(answer: subprocess.CompletedProcess[str]) -> str:
    return answer.stderr.strip().removeprefix("ascd: ")


def _why_unit_is_down() -> str | None:
    """Returns None if systemd has no unit for ascd."""
    if not (state := _run("systemctl", "is-enabled", "ascd.service").stdout.strip()):
        return None
    if state in _STOPPED_BY_CHOICE:
        return _STOPPED_BY_CHOICE[state]
    if _run("systemctl", "is-failed", "ascd.service").returncode == 0:
        return "ascd.service has failed; see `journalctl -u ascd`"
    return None if state == "not-found" else "ascd.service is stopped; run `systemctl start ascd`"


def _why_no_daemon(store: Store, daemon: Path) -> str:
    if (support := _run(daemon, "--check")).returncode:
        return f"ascd can't run here: {_complaint(support)}"
    if store.path.exists() and store.path.stat().st_uid != 0:
        return f"ascd serves only a store of root's, and {store.path} is not"
    if store.path == SYSTEM_STORE and has_systemd() and (reason := _why_unit_is_down()):
        return reason
    start = shlex.join(["ascd", "--store", str(store.path)])
    return f"no ascd serves {store.path}; start it as root ({start})"


def back_end_of(store: Store) -> BackEnd:
    has_socket = (store.path / "ascd.sock").exists()
    try:
        daemon = daemon_path()
    except AscError as error:
        return BackEnd(f"an ascd may serve {store.path}, but {error}" if has_socket else str(error))
    if not has_socket:
        return BackEnd(_why_no_daemon(store, daemon))
    answer = _run(daemon, "--store", store.path, "--status")
    if answer.returncode:
        # After a crash, the socket outlives both the daemon and the kernel that could run it.
        is_gone = "no ascd listens" in answer.stderr
        return BackEnd(_why_no_daemon(store, daemon) if is_gone else _complaint(answer))
    status = json.loads(answer.stdout)
    return BackEnd(f"ascd serves {store.path}, as process {status['pid']}", status)
