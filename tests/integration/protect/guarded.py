"""Builds programs with protected variables, and checks that a corruption is caught."""

import contextlib
import os
from pathlib import Path

from tests.support.processes import eventually
from tests.support.results import KILLED


def build(lab, source, protect, *flags, more="", **options):
    meta = f"protect: [{protect}]\n{more}" if protect else more or None
    return lab.pair(f'#include "guarded.h"\n{source}', *flags, meta=meta, **options)


def assert_caught(result, *phrases, out=""):
    assert result.status in KILLED, result
    assert result.out == out
    assert result.err.startswith("asc: denied "), result
    for phrase in ("a protected variable has been corrupted", *phrases):
        assert phrase in result.err


def assert_protects(lab, pair, *phrases, attack=("attack",), out=""):
    """Checks that a correct run is unchanged, and that the attack works only on the original."""
    expected = lab.same(*pair)
    assert lab.check(pair[0], *attack) != expected
    assert_caught(lab.run(pair[1], *attack), *phrases, out=out)


def _access_logs_of(pid):
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
        return {line.split()[4] for line in lines if "asc-traces" in line}
    return set()


def worker_of(pid):
    """Returns the pid of the worker that maps this process's access logs. This needs root."""

    def find():
        others = (int(name) for name in os.listdir("/proc") if name.isdigit())
        own = _access_logs_of(pid)
        for other in others:
            with contextlib.suppress(OSError):
                is_worker = Path(f"/proc/{other}/cmdline").read_bytes().endswith(b"\0work\0")
                if is_worker and own & _access_logs_of(other):
                    return other
        return None

    return eventually(find)
