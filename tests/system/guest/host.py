"""Has the host do what is too slow under emulation: compiling, and the analysis."""

import functools
import os
from multiprocessing.connection import Connection
from pathlib import Path

from tests.system.guest import IN_GUEST
from tests.system.guest.failures import Failure
from tests.system.guest.mirror import read_files, write_files


def done_by_host(method):
    """For a method of `Lab` that changes nothing outside the lab and its directory."""

    @functools.wraps(method)
    def ask_host(lab, *arguments, **options):
        files = _files_for(lab, arguments)
        outcome, attributes, changes = _channel().ask(
            "call_method", lab, files, method.__name__, arguments, options
        )
        vars(lab).update(attributes)
        write_files(changes)
        return _result_of(outcome)

    return ask_host if IN_GUEST else method


def warm_analysis_cache(lab, command):
    """Fetches the facts that this `asc install` will look for."""
    lab.store.prepare()
    facts = lab.store.facts.resolve()
    facts.mkdir(mode=0o700, exist_ok=True)
    files = _files_for(lab, command)
    write_files(_channel().ask("dry_run", lab, files, command, os.listdir(facts)))


def _files_for(lab, arguments):
    """An argument may be a file of another lab."""
    labs = lab.directory.parent
    named = [path for path in arguments if isinstance(path, Path) and labs in path.parents]
    elsewhere = [path for path in named if not path.is_relative_to(lab.directory)]
    return read_files(lab.directory, lab.store.path / "key", *elsewhere)


def _result_of(outcome):
    if isinstance(outcome, Failure):
        outcome.raise_again()
    return outcome


class _Channel:
    def __init__(self):
        self._worker = Connection(os.open("/dev/virtio-ports/requests", os.O_RDWR))
        self._is_answer_due = False

    def ask(self, name, *arguments):
        # A test that timed out has left its answer behind.
        if self._is_answer_due:
            self._worker.recv_bytes()
        self._worker.send((name, arguments))
        self._is_answer_due = True
        try:
            self._worker.poll(None)
            self._is_answer_due = False
            return _result_of(self._worker.recv())
        except EOFError:
            raise ConnectionError("the host's worker has ended") from None


_channel = functools.cache(_Channel)
