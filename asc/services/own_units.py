"""Installs the units that hardened services depend on, on a host without asc's package."""

import contextlib
import sys
from pathlib import Path

from asc.services.systemd import reload_unit_files, run
from asc.services.unit_files import quoted
from asc.store.atomic_files import replace_file
from asc.store.services import UNITS, has_systemd
from policygen.errors import AscError

_SOURCES = Path(__file__).with_name("units")
_PACKAGED = Path("/usr/lib/systemd/system")
_AUDIT_SOCKET = "asc-audit.socket"
_MARK = b"# `asc service` has written this file, because asc's package is not installed.\n"


def _start_sockets() -> None:
    needed = {file.name for file in _SOURCES.glob("*.socket")} - {_AUDIT_SOCKET}
    run("systemctl", "start", *sorted(needed))
    try:
        run("systemctl", "start", _AUDIT_SOCKET)
    except AscError:
        # systemd starts no socket whose service runs. The next event starts the collector again.
        run("systemctl", "stop", "asc-journal.service")
        # Services work without this socket, so the administrator may have masked it.
        with contextlib.suppress(AscError):
            run("systemctl", "start", _AUDIT_SOCKET)


def _local_copies() -> list[Path]:
    files = (UNITS / source.name for source in _SOURCES.iterdir())
    return [file for file in files if file.is_file() and file.read_bytes().startswith(_MARK)]


def _wanted_copies() -> dict[Path, bytes]:
    command = f"\nExecStart={quoted(sys.executable)} -I -m asc "
    return {
        UNITS / source.name: _MARK
        + source.read_text().replace("\nExecStart=asc ", command).encode()
        for source in _SOURCES.iterdir()
        if not (_PACKAGED / source.name).exists()
    }


def install_own_units() -> None:
    """Makes sure that the units exist, and that their sockets listen."""
    present = {file: file.read_bytes() for file in _local_copies()}
    # A file without the mark is the administrator's own version.
    wanted = {f: text for f, text in _wanted_copies().items() if f in present or not f.exists()}
    if present != wanted:
        for file in present.keys() - wanted.keys():
            file.unlink()
        for file, content in wanted.items():
            replace_file(file, content, 0o644)
        reload_unit_files()
    _start_sockets()


def remove_own_units() -> None:
    if files := _local_copies():
        if has_systemd():
            run("systemctl", "stop", *(file.name for file in files if "@" not in file.name))
        for file in files:
            file.unlink()
        reload_unit_files()
