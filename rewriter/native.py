"""Locates the compiled programs and the runtime images that the package carries."""

from pathlib import Path

from policygen.errors import AscError

SCANNER_NAME = "asc-scanner"
TRANSLATOR_NAME = "asc-translator"
DAEMON_NAME = "ascd"
# The store gets a copy of these once a check needs them.
HELPERS = (SCANNER_NAME, TRANSLATOR_NAME)
_PARTS = Path(__file__).with_name("bin")


def omitted_parts() -> dict[str, str]:
    """Maps each optional part that the build has left out to the reason."""
    notes = sorted(_PARTS.glob("*.omitted"))
    return {note.stem: note.read_text(errors="replace").strip() for note in notes}


def _built(name: str) -> Path:
    if (path := _PARTS / name).is_file():
        return path
    if reason := omitted_parts().get(name):
        raise AscError(
            f"asc was built without {name}, because {reason}", "fix that, and install asc again"
        )
    raise AscError(f"{path} has not been built", "run `make` in the checkout, or reinstall asc")


def verifier_path() -> Path:
    return _built("asc-verifier")


def tracer_path() -> Path:
    return _built("asc-tracer")


def daemon_path() -> Path:
    return _built(DAEMON_NAME)


def helper_path(name: str) -> Path:
    return _built(name)


def scanner_path() -> Path:
    return helper_path(SCANNER_NAME)


def tandem_path() -> Path:
    return _built("asc-tandem")


def simulator_path() -> Path:
    return _built("asc-simulator")


def header_path() -> Path:
    return _built("include/asc_trace.h")


def runtime_image(records: bool = False) -> bytes:
    """Returns the runtime's code. With `records`, it is the variant that has the recorder."""
    return _built("runtime-recording.bin" if records else "runtime.bin").read_bytes()
