"""Reads and writes the store's record of each hardened service."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from asc.store.atomic_files import replace_file, sync_directory
from asc.store.store import Store, make_directories
from policygen.errors import AscError

SERVICE_VERSION = 1
POLICIES = Path("/etc/asc")
UNITS = Path("/etc/systemd/system")
DROP_IN_NAME = "zz-asc.conf"  # Drop-ins apply in the order of their names, and this must be last.
_RECORD_NAME = "service.json"


@dataclass(frozen=True)
class Deployment:
    """One set of hardened copies of a service's programs, and how its unit is to run them."""

    number: int  # Each deployment has its own directory, so that a rollback changes no copy.
    programs: tuple[str, ...]  # These are the paths of the packaged files.
    meta_path: str
    meta_text: str
    starts: tuple[str, ...] = ()  # These are the files that `ExecStart=` has led to.
    learns: bool = False
    startup_events: int = 0  # So many of its observations come from starts, and not from clients.
    # The copies are mounted over the packaged files, or else `ExecStart=` names them.
    is_mounted: bool = True
    may_add_ptrace: bool = False
    pid_file: str = ""  # This is set for a forking service whose unit names none.
    full_landlock: bool = False  # See `MetaPolicy.full_landlock`.
    # Learning has seen it make these kinds of changes to files, as a mask of `Family`.
    changes: int = 0


@dataclass(frozen=True)
class Service:
    """What the store knows about one unit. A `trial` is a deployment that is still being tested."""

    store: Store
    unit: str
    current: Deployment | None = None
    trial: Deployment | None = None

    @property
    def directory(self) -> Path:
        # ExecStart= can't name a file with a backslash, and no unit's name has a plus sign.
        return self.store.path / "services" / self.unit.replace("\\", "+")

    @property
    def record(self) -> Path:
        return self.directory / _RECORD_NAME

    @property
    def policy(self) -> Path:
        """The meta-policy that the administrator edits."""
        return POLICIES / f"{self.unit.removesuffix('.service')}.yaml"

    @property
    def observations(self) -> Path:
        """The log of a service that is learning. It stays until the policy has been written."""
        return self.directory / "learned.jsonl"

    @property
    def deployment(self) -> Deployment | None:
        """The deployment that the unit's next start will run."""
        return self.trial or self.current

    def root_of(self, deployment: Deployment) -> Path:
        """Returns the directory below which each copy has its packaged file's path."""
        return self.directory / str(deployment.number)

    def copies(self, deployment: Deployment) -> dict[Path, Path]:
        """Maps each packaged file to its hardened copy."""
        root = self.root_of(deployment)
        return {Path(program): Path(f"{root}{program}") for program in deployment.programs}

    def save(self) -> None:
        deployments = {"current": self.current, "trial": self.trial}
        content = {name: each and asdict(each) for name, each in deployments.items()}
        make_directories(self.directory)
        text = json.dumps({"version": SERVICE_VERSION, **content}, indent=1)
        replace_file(self.record, text.encode(), 0o644)
        sync_directory(self.directory)


def has_systemd() -> bool:
    """Whether systemd has booted this system."""
    return Path("/run/systemd/system").is_dir()


def drop_in_path(unit: str) -> Path:
    return UNITS / f"{unit}.d" / DROP_IN_NAME


def unit_of_directory(name: str) -> str:
    """This is the inverse of `Service.directory`."""
    return name.replace("+", "\\")


def _deployment(content: dict[str, Any] | None) -> Deployment | None:
    if not content:
        return None
    return replace(
        Deployment(**content), programs=tuple(content["programs"]), starts=tuple(content["starts"])
    )


def read_service(store: Store, unit: str) -> Service:
    """Returns the unit's record, which has no deployment if the unit is not hardened."""
    service = Service(store, unit)
    file = service.record
    try:
        content = json.loads(file.read_bytes())
        if content["version"] != SERVICE_VERSION:
            raise AscError(f"{file} is in a format that is unknown", "upgrade asc")
        return Service(store, unit, _deployment(content["current"]), _deployment(content["trial"]))
    except FileNotFoundError:
        return service
    except (ValueError, LookupError, TypeError) as error:
        raise AscError(
            f"{file} is damaged", "run `asc service undo` on that unit, and harden it again"
        ) from error


def known_units(store: Store) -> list[str]:
    files = store.path.glob(f"services/*/{_RECORD_NAME}")
    return sorted(unit_of_directory(file.parent.name) for file in files)


def readable_services(store: Store) -> Iterator[Service]:
    """Yields each service whose record is intact."""
    for unit in known_units(store):
        with contextlib.suppress(AscError):
            yield read_service(store, unit)
