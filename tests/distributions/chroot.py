"""A Debian system in a folder, and commands that run inside it."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import Result, need

_PACKAGES = (
    *("debhelper", "fakeroot", "gcc", "libc6-dev", "make", "man-db", "python3"),
    *("libarchive-tools", "makepkg", "pacman-package-manager", "rpm"),
)
# Its mounts and its processes end with the command.
_APART = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
_ENTER = 'mount -t proc proc "$0/proc" && /usr/sbin/chroot "$0" "$@"; exit $?'
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
_AS_USER = ("setpriv", "--reuid=user", "--regid=user", "--clear-groups")


def _debian_sources() -> list[list[str]]:
    """The host's own, so that any mirror will do. The release itself comes first."""
    layout = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    query = ["apt-get", "indextargets", "--format", layout, "Origin: Debian", "Component: main"]
    lines = subprocess.check_output([*query, "Created-By: Packages"], text=True).splitlines()
    assert lines, "apt knows no Debian mirror; run `apt-get update`"
    return sorted(map(str.split, set(lines)), key=lambda source: len(source[1]))


@dataclass(frozen=True)
class Chroot:
    root: Path

    @staticmethod
    def bootstrap(root: Path) -> "Chroot":
        """With no updates, which are thus left for a test to install."""
        release, *updates = _debian_sources()
        options = ["--quiet", "--mode=root", "--variant=apt", f"--include={','.join(_PACKAGES)}"]
        lines = [f"deb {' '.join(source)}\n" for source in (release, *updates)]
        command = [*_APART, "--mount-proc", need("mmdebstrap"), *options]
        subprocess.run([*command, release[1], root, lines[0]], check=True)
        chroot = Chroot(root)
        (chroot / "/etc/apt/sources.list").write_text("".join(lines))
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

    def run(self, script: str, as_user: bool = False) -> Result:
        home = "/home/user" if as_user else "/root"
        shell = [*(_AS_USER if as_user else ()), "bash", "-ec", f"cd; {script}"]
        done = subprocess.run(
            [*_APART, "sh", "-c", _ENTER, self.root, *shell],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env={**_ENVIRONMENT, "HOME": home},
            timeout=1200,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def check(self, script: str, as_user: bool = False) -> str:
        result = self.run(script, as_user)
        assert result.status == 0, f"{script}\n{result.out}{result.err}"
        return result.out
