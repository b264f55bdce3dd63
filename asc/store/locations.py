"""Where the store is, for commands that can't wait for its keys' libraries to load."""

import os
from collections.abc import Iterable
from pathlib import Path

SYSTEM_STORE = Path("/var/lib/asc")
# Where a meta-policy is taken to lie if its program's package doesn't ship it.
UNSTAGED_POLICIES = Path("/usr/share/asc/meta-policies")


def state_folder() -> Path:
    """The user's own: their default store, and their log when a store is not theirs."""
    state = os.environ.get("XDG_STATE_HOME", "")
    return (Path(state) if state.startswith("/") else Path.home() / ".local/state") / "asc"


def default_store() -> Path:
    home = os.environ.get("ASC_HOME")
    return Path(home or (SYSTEM_STORE if os.geteuid() == 0 else state_folder())).resolve()


def real_paths(files: Iterable[Path]) -> list[Path]:
    """os.path.realpath, unlike Path.resolve, gets past a loop of symlinks."""
    return list(dict.fromkeys(Path(os.path.realpath(file)) for file in files))
