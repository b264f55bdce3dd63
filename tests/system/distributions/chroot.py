"""A Debian system in a directory, and commands that run inside it."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support import MUST_RUN
from tests.support.requirements import need
from tests.support.results import Result

CODENAMES = {12: "bookworm", 13: "trixie"}
HOST_RELEASE = int(Path("/etc/debian_version").read_text().partition(".")[0])

# Its mounts and its processes end with the command.
_APART = ("unshare", "--mount", "--cgroup", "--pid", "--fork", "--kill-child")
# The kernel gives no user namespace to a process in a plain chroot, so the root is pivoted.
_ENTER = """
set -e
mount --bind "$0" "$0"; cd "$0"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 -o ro cgroup2 sys/fs/cgroup
mount -t devpts -o ptmxmode=666 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
pivot_root . mnt; hash -r; umount --lazy /mnt
"$@"; exit
"""
_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "DEBIAN_FRONTEND": "noninteractive",
    MUST_RUN: os.environ.get(MUST_RUN, ""),
}
_AS_USER = ("setpriv", "--reuid=user", "--regid=user", "--clear-groups")


def sources_list(release: int) -> list[str]:
    """On the host's own mirrors, so that any will do. The release itself comes first."""
    layout = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    query = ["apt-get", "indextargets", "--format", layout, "Origin: Debian", "Component: main"]
    lines = subprocess.check_output([*query, "Created-By: Packages"], text=True)
    assert lines, "apt knows no Debian mirror; run `apt-get update`"
    lines = lines.replace(f" {CODENAMES[HOST_RELEASE]}", f" {CODENAMES[release]}")
    return sorted(set(lines.splitlines(keepends=True)), key=lambda line: len(line.split()[2]))


@dataclass(frozen=True)
class Chroot:
    root: Path

    @staticmethod
    def bootstrap(root: Path, packages: Sequence[str], release: int = HOST_RELEASE) -> "Chroot":
        """With no updates, which are thus left for a test to install."""
        sources = sources_list(release)
        options = ["--quiet", "--mode=root", "--variant=apt", "--dpkgopt=force-unsafe-io"]
        options.append(f"--include={','.join(['mount', 'passwd', *packages])}")
        command = [*_APART, "--mount-proc", need("mmdebstrap"), *options]
        subprocess.run([*command, CODENAMES[release], root, sources[0]], check=True)
        chroot = Chroot(root)
        (chroot / "/etc/apt/sources.list").write_text("".join(sources))
        for name in ("/etc/hosts", "/etc/resolv.conf"):
            shutil.copyfile(name, chroot / name)
        proxies = subprocess.check_output(["apt-config", "dump", "Acquire::http"], text=True)
        (chroot / "/etc/apt/apt.conf.d/50host").write_text(proxies)
        chroot.check("useradd --create-home user && apt-get update -qq")
        return chroot

    def __truediv__(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def copy(self, root: Path) -> "Chroot":
        subprocess.run(["cp", "-a", "--reflink=auto", self.root, root], check=True)
        return Chroot(root)

    def command(self, script: str, as_user: bool = False) -> list[str]:
        settings = {**_ENVIRONMENT, "HOME": "/home/user" if as_user else "/root"}
        clean = ["env", "-i", *map("=".join, settings.items())]
        shell = [*(_AS_USER if as_user else ()), "bash", "-ec", f"cd; {script}"]
        return [*clean, *_APART, "sh", "-c", _ENTER, str(self.root), *shell]

    def run(self, script: str, as_user: bool = False) -> Result:
        done = subprocess.run(
            self.command(script, as_user),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def check(self, script: str, as_user: bool = False) -> str:
        result = self.run(script, as_user)
        assert result.status == 0, f"{script}\n{result.out}{result.err}"
        return result.out
