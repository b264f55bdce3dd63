"""Decides which unit and user an event belongs to. Any process can send one, and claim anything."""

import contextlib
import pwd
import re
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from asc.explain.processes.units import cgroup_in, units_of
from asc.store.users import DYNAMIC_USERS, is_ordinary

_SERVICE = re.compile(r"(?!user@)[A-Za-z0-9:_.\\@-]{1,247}\.service")
_KERNEL_VERIFIER = "ascd.service"
_REMEMBERED_SECONDS = 10
# Each question to systemd starts a process, so a user who invents units gets only a few.
_QUESTIONS_FOR_A_SYSTEM_USER = 16
_QUESTIONS_FOR_AN_ORDINARY_USER = 4


@dataclass(frozen=True)
class Sender:
    """What the kernel says about the process that sent a datagram."""

    pid: int
    user: int


@dataclass(frozen=True)
class Origin:
    """Whose refusal an event is. The unit is None if the sender's claim couldn't be confirmed."""

    unit: str | None
    user: int
    is_ordinary: bool = False  # The user is a person's account, and the unit doesn't run as it.
    may_teach: bool = False  # The event is certain enough to go into the unit's policy.


def _has_account(user: int) -> bool:
    try:
        return bool(pwd.getpwuid(user))
    except KeyError:
        return False


def _service_in(cgroups: str) -> str | None:
    unit = units_of(cgroup_in(cgroups), cgroup_of_init="").system or ""
    return unit if _SERVICE.fullmatch(unit) else None


def _service_of(sender: Sender) -> str | None:
    try:
        cgroups = Path(f"/proc/{sender.pid}/cgroup").read_text(errors="replace")
        status = Path(f"/proc/{sender.pid}/status").read_text(errors="replace")
    except OSError:
        return None
    # The sender may have died, and left its pid to another user's process.
    return _service_in(cgroups) if f"\nUid:\t{sender.user}\t" in status else None


def _ask_systemd(unit: str) -> Mapping[str, str]:
    command = ("systemctl", "show", "--property=User,UID,DynamicUser,LoadState", "--", unit)
    try:
        answer = subprocess.run(command, capture_output=True, timeout=5, check=False).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return dict(re.findall(r"^(\w+)=(.*)", answer.decode(errors="replace"), re.M))


def _users_of(properties: Mapping[str, str]) -> range | None:
    """Returns the ids that the unit may run under, or None if it starts as root."""
    name, number = properties.get("User", ""), properties.get("UID", "")
    if not number.isdecimal():
        number = name
    if not number.isdecimal():
        with contextlib.suppress(KeyError):
            number = str(pwd.getpwnam(name).pw_uid)
    if number.isdecimal():
        return range(int(number), int(number) + 1) if int(number) else None
    if properties.get("DynamicUser") == "yes":
        return DYNAMIC_USERS  # systemd takes the id back when the service stops.
    return range(0) if name or not properties else None


class Senders:
    """Attributes events, and remembers systemd's answers for a short while."""

    def __init__(
        self,
        service_of: Callable[[Sender], str | None] = _service_of,
        ask_systemd: Callable[[str], Mapping[str, str]] = _ask_systemd,
    ) -> None:
        self._service_of, self._ask_systemd = service_of, ask_systemd
        self._answers: dict[int | None, dict[str, Mapping[str, str]]] = {}
        self._expiry = 0.0

    def _properties(self, unit: str, user: int) -> Mapping[str, str]:
        """Returns no properties if the user has asked too much."""
        if time.monotonic() > self._expiry:
            self._answers, self._expiry = {}, time.monotonic() + _REMEMBERED_SECONDS
        # One person may hold thousands of subordinate ids, under which no service runs.
        has_own_share = not is_ordinary(user) or user in self._answers or _has_account(user)
        answers = self._answers.setdefault(user if has_own_share else None, {})
        limit = (
            _QUESTIONS_FOR_AN_ORDINARY_USER if is_ordinary(user) else _QUESTIONS_FOR_A_SYSTEM_USER
        )
        if unit not in answers and len(answers) < limit:
            answers[unit] = self._ask_systemd(unit)
        return answers.get(unit, {})

    def _is_unit_user(self, unit: str, user: int) -> bool:
        return user in (_users_of(self._properties(unit, user)) or ())

    def _by_claim(self, unit: str, user: int) -> Origin:
        """Judges the claim of a sender that is gone, as a killed process usually is."""
        properties = self._properties(unit, user)
        users = _users_of(properties)
        if users is not None and user in users:
            return Origin(unit, user, may_teach=len(users) == 1)
        # A service that starts as root may give its workers any system account. systemd forgets a
        # transient unit as soon as it has ended.
        could_be_dynamic = properties.get("LoadState") == "not-found"
        is_plausible = not is_ordinary(user) and (user not in DYNAMIC_USERS or could_be_dynamic)
        return Origin(unit if users is None and is_plausible else None, user, is_ordinary(user))

    def origin(self, sender: Sender, claimed_unit: str, claimed_user: int | None) -> Origin:
        unit = self._service_of(sender)
        claim = claimed_unit if _SERVICE.fullmatch(claimed_unit) else None
        if sender.user == 0:
            # A tracer and ascd report for other processes, whose user only they know.
            user = claimed_user or 0
            unit = (unit if unit != _KERNEL_VERIFIER else None) or claim
            is_person = is_ordinary(user) and not (unit and self._is_unit_user(unit, user))
            return Origin(unit, user, is_person, may_teach=unit is not None)
        if unit:
            is_person = is_ordinary(sender.user) and not self._is_unit_user(unit, sender.user)
            return Origin(unit, sender.user, is_person, may_teach=not is_person)
        if claim:
            return self._by_claim(claim, sender.user)
        return Origin(None, sender.user, is_ordinary(sender.user))
