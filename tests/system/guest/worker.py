"""The host's side of `host.py`. It runs in a sandbox, whose /tmp mirrors the guest's."""

import contextlib
import os
import pickle
import sys
from multiprocessing.connection import Connection

from tests.support.analysis_cache import copy_cache
from tests.system.guest.mirror import read_files, replace_directory


def call_method(lab, files, name, arguments, options):
    """Returns the outcome, the lab's attributes, and the files that are new or changed."""
    _mirror(lab, files)
    outcome = _outcome_of(lambda: getattr(lab, name)(*arguments, **options))
    changes = {
        path: file
        for path, file in read_files(lab.directory).items()
        # A store remembers digests by inode, which mean nothing in the guest.
        if file != files.get(path) and not path.is_relative_to(lab.store.path)
    }
    return outcome, vars(lab), changes


def dry_run(lab, files, command, known_facts):
    """Runs the command only for the analysis cache's sake, and returns the entries that it used."""
    facts = _mirror(lab, files)
    # asc touches each entry that it reads.
    before = {entry: entry.stat().st_mtime_ns for entry in facts.iterdir()}
    lab.run(*command)
    used = (entry for entry in facts.iterdir() if entry.stat().st_mtime_ns != before.get(entry))
    return read_files(*(entry for entry in used if entry.name not in known_facts))


def _mirror(lab, files):
    replace_directory(lab.directory, files)
    facts = lab.store.facts.resolve()
    if not facts.exists():
        copy_cache(facts)
    return facts


def _outcome_of(action):
    try:
        return action()
    except BaseException as error:
        # Importing pytest would delay every guest, even those that ask for nothing.
        from tests.system.guest.failures import Failure

        return Failure(error)


def _answer(request):
    name, arguments = pickle.loads(request)
    return {"call_method": call_method, "dry_run": dry_run}[name](*arguments)


def serve(guest):
    os.umask(0o022)
    with contextlib.suppress(EOFError, ConnectionError):
        while request := guest.recv_bytes():
            guest.send(_outcome_of(lambda: _answer(request)))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
