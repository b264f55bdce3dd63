"""Finds out whether the kernel verifier or the tracer enforces a store's deep rules, and why."""

import json
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asc.store.locations import SYSTEM_STORE
from asc.store.store import Store
from policygen.errors import AscError
from policygen.host import kernel_version
from policygen.policy import Policy
from policygen.policy.summary import kernel_obstacles
from policygen.rules.lsm_support import needs_each_probe
from rewriter.native import daemon_path

_OLDEST_KERNEL = (6, 1)
_ACTIVE_MODULES = Path("/sys/kernel/security/lsm")
_KERNEL_TYPES = Path("/sys/kernel/btf/vmlinux")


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


def _why_no_daemon(store: Store) -> str:
    if kernel_version() < _OLDEST_KERNEL:
        return "ascd needs Linux 6.1 or later"
    if _ACTIVE_MODULES.exists() and "bpf" not in _ACTIVE_MODULES.read_text().strip().split(","):
        return "ascd needs `bpf` among the kernel's LSMs; add it to the `lsm=` boot option"
    if not _KERNEL_TYPES.exists():
        return "ascd needs a kernel with CONFIG_DEBUG_INFO_BTF"
    if not (store.path / "key.pub").exists():
        return f"ascd needs a key, and the store {store.path} has none until its first install"
    if store.path.stat().st_uid != 0:
        return f"ascd serves only a store of root's, and {store.path} is not"
    own = ["ascd", "--store", str(store.path)]
    start = "systemctl start ascd" if store.path == SYSTEM_STORE else shlex.join(own)
    return f"no ascd serves {store.path}; start it as root ({start})"


def back_end_of(store: Store) -> BackEnd:
    if not (store.path / "ascd.sock").exists():
        return BackEnd(_why_no_daemon(store))
    try:
        command: list[str | Path] = [daemon_path(), "--store", store.path, "--status"]
    except AscError as error:
        return BackEnd(f"an ascd may serve {store.path}, but {error}")
    answer = subprocess.run(command, capture_output=True, text=True, check=False, env={})
    if answer.returncode:
        return BackEnd(answer.stderr.strip().removeprefix("ascd: "))
    status = json.loads(answer.stdout)
    return BackEnd(f"ascd serves {store.path}, as process {status['pid']}", status)
