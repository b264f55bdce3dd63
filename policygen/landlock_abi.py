"""The versions of Landlock's interface. The C build imports this, so it needs no library."""

from enum import IntEnum

_RELEASES = {2: "5.19", 3: "6.2", 4: "6.7", 6: "6.12", 7: "6.15", 8: "7.0", 9: "7.1", 10: "7.2"}


class Abi(IntEnum):
    """The first version of Landlock's interface that has each feature."""

    FILES = 2  # Version 1 forbids every rename between directories.
    TRUNCATE = 3
    TCP = 4
    SCOPES = 6  # for signals and abstract sockets
    AUDIT_LOG = 7
    ALL_THREADS = 8
    UNIX_PATHS = 9
    UDP = 10

    @property
    def release(self) -> str:
        """The version of Linux that has brought it."""
        return _RELEASES[self]
