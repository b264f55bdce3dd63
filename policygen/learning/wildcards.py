"""Puts wildcards in place of the parts of a name that will differ in the next run."""

import os
import re
from pathlib import Path

from policygen.learning.observations import Run
from policygen.metapolicy.patterns import ANY_NAMES, escape
from policygen.syscalls.operations import Access

# mkstemp fills in six characters, and other libraries more.
_RANDOM_SIZE = 6
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_UNNAMED_FILE = "#0"
# In a container, pids are as small as the numbers in ordinary names.
_LOWEST_DISTINCTIVE_ID = 100
_PORT_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")


def _without_random_part(name: str, is_certain: bool) -> str | None:
    """Replaces the part of a name that looks random with `*`, or returns None if none does.

    `is_certain` says that the file was made as mkstemp does, so some part must be random.
    """
    if uuid := _UUID.search(name):
        return f"{escape(name[: uuid.start()])}*{escape(name[uuid.end() :])}"
    words = [word for word in re.finditer(r"[A-Za-z0-9_]+", name) if len(word[0]) >= _RANDOM_SIZE]
    random = [word for word in words if re.search(r"[0-9]|.[A-Z]", word[0])]
    if not (candidates := random or (words if is_certain else [])):
        return None
    word = candidates[-1]
    kept, fixed = name[: word.start()], word[0][:-_RANDOM_SIZE]
    # A separator shows where the fixed part ends. Without one, only a short prefix is kept.
    prefix = re.match(r"te?mp|[a-z]{2,3}(?=[a-z]*(_|$))", fixed)
    if prefix and not kept.strip("."):
        kept += prefix[0]
    return f"{escape(kept)}*{escape(name[word.end() :])}"


def _pattern_for_last_name(path: str, run: Run) -> str:
    directory, _, name = path.rpartition("/")
    if name == _UNNAMED_FILE:
        return "#*"
    if name.isdigit() and re.fullmatch(r"/proc(/\w+/(task|fd|fdinfo))?|/dev/pts", directory):
        return "*"
    is_new, is_certain = path in run.created, path in run.made_privately
    is_temporary = is_certain or (is_new and not os.path.lexists(path))

    def without_id(number: re.Match[str]) -> str:
        value = int(number[0]) if len(number[0]) < 10 and number[0][0] != "0" else 0
        # A number counts as a pid if it is one of the run's ids and two of these signs agree.
        signs = (is_new, value in run.pids, value >= _LOWEST_DISTINCTIVE_ID)
        return "*" if (value in run.pids or value in run.ids) and sum(signs) >= 2 else number[0]

    without_ids = re.sub(r"(?<![A-Za-z0-9])[0-9]+|[0-9]+(?![A-Za-z0-9])", without_id, escape(name))
    if without_ids != escape(name) and not _UUID.search(name):
        return without_ids
    return (is_temporary and _without_random_part(name, is_certain)) or escape(name)


def _pattern_for_address(address: str, run: Run) -> str:
    """Widens an ephemeral port on loopback to the whole range, if the run used port 0.

    A program that lets the kernel choose its port may then connect to that port.
    """
    host, _, port = address.rpartition(":")
    chooses = any(seen.target.endswith(":0") for seen in run.observations)
    if chooses and host in ("127.0.0.1", "[::1]") and port.isdigit():
        low, high = map(int, _PORT_RANGE.read_text().split())
        return f"{host}:{low}-{high}" if low <= int(port) <= high else address
    return address


def pattern_for(target: str, access: Access, run: Run) -> str:
    """Returns a pattern that matches this path or address, and its equivalent in the next run."""
    if target.startswith("@"):
        return _pattern_for_last_name(f"/{target}", run) if "/" not in target else escape(target)
    if not target.startswith("/"):
        return _pattern_for_address(target, run)
    ends = [match.end() for match in re.finditer(r"/[^/]+", target)]
    names = [_pattern_for_last_name(target[:end], run) for end in ends]
    return "/" + "/".join([*names, *([ANY_NAMES] if access & Access.SUBTREE else [])])
