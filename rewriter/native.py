"""The compiled parts that the package carries."""

from pathlib import Path

from policygen.errors import AscError

SCANNER_NAME = "asc-scanner"


def _built(name: str, needs: str = "") -> Path:
    path = Path(__file__).with_name("bin") / name
    if not path.is_file():
        raise AscError(
            f"{path} has not been built", f"run `make` in the checkout, or reinstall asc{needs}"
        )
    return path


def verifier_path() -> Path:
    return _built("asc-verifier")


def daemon_path() -> Path:
    return _built("ascd", " with clang and libbpf-dev present")


def scanner_path() -> Path:
    return _built(SCANNER_NAME, " with libyara-dev present")


def tandem_path() -> Path:
    return _built("asc-tandem")


def header_path() -> Path:
    return _built("include/asc_trace.h")


def runtime_image(records: bool = False) -> bytes:
    return _built("runtime-recording.bin" if records else "runtime.bin").read_bytes()
