"""The one exception that asc reports to its user, and the callback for warnings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

# A callback that reports a problem which is no reason to stop. Only commands print.
Warn: TypeAlias = Callable[[str], None]


class AscError(Exception):
    """A failure with a known cause, and what to do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause
        self.remedy = remedy

    @staticmethod
    def from_message(message: str) -> "AscError":
        """Parses the "cause; remedy" line with which a native program fails."""
        cause, _, remedy = message.strip().partition("; ")
        return AscError(cause, remedy)

    def as_json(self) -> dict[str, Any]:
        return {"error": self.cause, "remedy": self.remedy}

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets the error be pickled between processes, whatever arguments a subclass takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


@contextmanager
def as_asc_error() -> Iterator[None]:
    """Turns an unexpected OSError or MemoryError into an AscError, to avoid a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        raise AscError(f"{subject}{error.strerror}", "check the file, and try again") from error
    except MemoryError as error:
        raise AscError("out of memory", "try again with more") from error
