"""The one exception that asc reports to its user."""


class AscError(Exception):
    """A failure with a known cause, and what to do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause
        self.remedy = remedy
