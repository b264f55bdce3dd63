"""Which Ghidra to run, and how."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from policygen.errors import AscError
from policygen.ghidra import maven

_LAUNCHER = "analyzeHeadless"
# The runs are short, and the decompiler is a native program, so Java's own tuning never pays.
_JAVA_OPTIONS = (
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:ActiveProcessorCount=1"),
    *("-Xmx2g", "-XX:-UsePerfData", "-Djava.awt.headless=true"),
)


@dataclass(frozen=True)
class Installation:
    path: Path  # of its analyzeHeadless
    version: str

    def command(self, scratch: Path) -> list[str]:
        return [str(self.path)]


@dataclass(frozen=True)
class Jar:
    path: Path
    version: str = maven.VERSION

    def command(self, scratch: Path) -> list[str]:
        if not maven.is_intact(self.path):
            raise AscError(f"{self.path} has the wrong SHA-256 hash", "--fetch-ghidra replaces it")
        # It unpacks its decompiler and compiles the script, and must share those with nobody.
        folders = (f"-Duser.home={scratch}", f"-Djava.io.tmpdir={scratch}")
        return [find_java(), *_JAVA_OPTIONS, *folders, "-cp", str(self.path), "ghidra.JarRun"]


Ghidra = Installation | Jar


def find_java() -> str:
    """By its compiler, since Ghidra needs that for a script."""
    home = os.environ.get("JAVA_HOME")
    if not (compiler := shutil.which("javac", path=f"{home}/bin" if home else None)):
        raise AscError(
            f"Ghidra needs a JDK, and there is none {'in JAVA_HOME' if home else 'on the PATH'}",
            "install JDK 17 (on Debian 12: apt-get install default-jdk-headless), or set JAVA_HOME",
        )
    return str(Path(compiler).resolve().with_name("java"))


def _installation(launcher: Path) -> Installation:
    try:
        text = (launcher.resolve().parent.parent / "Ghidra/application.properties").read_text()
    except OSError:
        text = ""
    properties = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    parts = ("version", "release.name", "build.date.short")
    version = "_".join(filter(None, (properties.get(f"application.{part}") for part in parts)))
    # A package's wrapper says nothing of its version, but an upgrade replaces it.
    return Installation(launcher, version or f"of {launcher.stat().st_ctime_ns}")


def locate(fetched: Path, may_fetch: bool = False) -> Ghidra:
    """`fetched` is the folder for the build from Maven Central."""
    if folder := os.environ.get("GHIDRA_INSTALL_DIR"):
        if not (launcher := shutil.which(Path(folder, "support", _LAUNCHER).absolute())):
            raise AscError(
                f"GHIDRA_INSTALL_DIR is {folder}, which has no support/{_LAUNCHER} to run",
                "set it to the folder that holds ghidraRun, or unset it",
            )
        return _installation(Path(launcher))
    if launcher := shutil.which(_LAUNCHER):
        return _installation(Path(launcher).absolute())
    if may_fetch:
        find_java()  # before the long download
        return Jar(maven.fetch(fetched))
    if (jar := fetched / maven.JAR).exists():
        return Jar(jar)
    raise AscError(
        "can't find Ghidra",
        f"set GHIDRA_INSTALL_DIR, put {_LAUNCHER} on the PATH, or use --fetch-ghidra, which "
        f"downloads {maven.MEGABYTES} MB from Maven Central",
    )
