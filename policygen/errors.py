"""The one exception that asc reports to its user."""

from typing import Any


class AscError(Exception):
    """A failure with a known cause, and what to do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause
        self.remedy = remedy

    def as_json(self) -> dict[str, Any]:
        return {"error": self.cause, "remedy": self.remedy}

    def __reduce__(self) -> tuple[Any, ...]:
        """For its way back from another process, whatever a subclass's arguments are."""
        return type(self).__new__, (type(self), *self.args), vars(self)
