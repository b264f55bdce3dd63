"""The compiled parts that the package carries."""

from pathlib import Path

from policygen.errors import AscError

SCANNER_NAME = "asc-scanner"
TRANSLATOR_NAME = "asc-translator"
# What only some checks need, and what that needs to be built.
HELPERS = {SCANNER_NAME: "libyara-dev", TRANSLATOR_NAME: "libzydis-dev and libxxhash-dev"}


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


def helper_path(name: str) -> Path:
    return _built(name, f" with {HELPERS[name]} present")


def scanner_path() -> Path:
    return helper_path(SCANNER_NAME)


def tandem_path() -> Path:
    return _built("asc-tandem")


def simulator_path() -> Path:
    return _built("asc-simulator")


def header_path() -> Path:
    return _built("include/asc_trace.h")


def runtime_image(records: bool = False) -> bytes:
    return _built("runtime-recording.bin" if records else "runtime.bin").read_bytes()
