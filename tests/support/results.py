"""What a command has produced, and assertions about it."""

import signal
from dataclasses import dataclass

KILLED = (-signal.SIGSYS, -signal.SIGKILL)


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


def policy_of(hardened):
    """Returns what `asc show --json` prints."""
    # These imports take seconds in a guest, so only the tests that need them wait.
    from asc.explain.overview import describe
    from asc.store.programs import read_hardened

    return describe(read_hardened(hardened))


def assert_one_line(result, status, *phrases):
    """The command has failed with one line, which gives a cause and a remedy."""
    assert (result.status, result.out) == (status, ""), result
    assert result.err.startswith("asc: ")
    assert result.err.count("\n") == 1, result.err
    assert "; " in result.err, "no remedy"
    for phrase in phrases:
        assert phrase in result.err
