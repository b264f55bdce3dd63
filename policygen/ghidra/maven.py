"""Fetches the build of Ghidra that the Joern project publishes on Maven Central."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from policygen.errors import AscError

VERSION = "10.3_PUBLIC_20230510"
JAR = f"ghidra-{VERSION}.jar"
_LONGEST_DOWNLOAD = 86400  # in seconds
MEGABYTES = 223
_SHA256 = "f5381bce06f561fa9fa6360c01a943f14c74950c97d0c5d16b339974f628c290"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy"


def is_intact(jar: Path) -> bool:
    try:
        with jar.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == _SHA256
    except OSError:
        return False


def fetch(directory: Path) -> Path:
    """Downloads the jar unless it is there. Only a file with the right hash gets the final name."""
    jar = directory / JAR
    if is_intact(jar):
        return jar
    directory.mkdir(mode=0o755, parents=True, exist_ok=True)
    for leftover in directory.glob("tmp*/"):
        if leftover.stat().st_mtime < time.time() - _LONGEST_DOWNLOAD:
            shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=directory.absolute()) as scratch:
        _download(Path(scratch))
        if not is_intact(download := Path(scratch, JAR)):
            raise AscError(
                f"the {JAR} that Maven downloaded has the wrong SHA-256 hash",
                "try again, or name another mirror in ~/.m2/settings.xml",
            )
        download.chmod(0o644)
        download.replace(jar)
    return jar


def _download(scratch: Path) -> None:
    """Downloads through Maven's client, which knows this host's mirrors, proxies and CAs."""
    if not (client := shutil.which("mvn")):
        raise AscError(
            "fetching Ghidra needs Maven, and there is no mvn on the PATH",
            "install it (on Debian: apt-get install maven), or set GHIDRA_INSTALL_DIR",
        )
    settings = {
        "artifact": f"io.joern:ghidra:{VERSION}",
        "outputDirectory": scratch,
        "maven.repo.local": scratch / "repository",  # or else a second copy would stay in ~/.m2
    }
    options = (f"-D{name}={value}" for name, value in settings.items())
    done = subprocess.run(
        [client, "--quiet", "--batch-mode", *options, _COPY],
        cwd=scratch,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    if done.returncode:
        said = done.stdout.strip().partition("\n")[0].replace("; ", ", ")
        raise AscError(
            f'Maven could not download Ghidra ("{said}")',
            "check the network and the disk, or name a mirror or a proxy in ~/.m2/settings.xml",
        )


if __name__ == "__main__":  # for `make ghidra`
    try:
        fetch(Path(sys.argv[1]))
    except AscError as error:
        sys.exit(f"asc: {error}")
