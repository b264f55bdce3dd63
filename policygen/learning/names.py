"""Wildcards for the parts of a name that will differ in the next run."""

import os
import re

from policygen.learning.observations import Run
from policygen.rules.patterns import ANY_NAMES, escape
from policygen.x86_64.operations import Access

# mkstemp fills in six characters, and other libraries more.
_RANDOM_SIZE = 6
_KEPT_PREFIX = 3
_UNNAMED_FILE = "#0"


def _without_random_part(name: str, is_certain: bool) -> str | None:
    words = [word for word in re.finditer(r"[A-Za-z0-9_]+", name) if len(word[0]) >= _RANDOM_SIZE]
    random = [word for word in words if re.search(r"[0-9]|.[A-Z]", word[0])]
    if not (candidates := random or (words if is_certain else [])):
        return None
    word = candidates[-1]
    fixed = word[0][:-_RANDOM_SIZE]
    # A separator shows where the fixed part ends. Without one, little of it is certain.
    prefix = re.match(rf"[a-z]{{2,}}_(?=.{{2}}|$)|[a-z]{{0,{_KEPT_PREFIX}}}", fixed)
    kept = name[: word.start()] + (prefix[0] if prefix else "")
    return f"{escape(kept)}*{escape(name[word.end() :])}"


def _pattern_for_last_name(path: str, run: Run) -> str:
    folder, _, name = path.rpartition("/")
    if name == _UNNAMED_FILE:
        return "#*"
    if name.isdigit() and re.fullmatch(r"/proc(/\w+/(task|fd|fdinfo))?|/dev/pts", folder):
        return "*"
    without_pids = re.sub(r"[0-9]+", lambda n: "*" if int(n[0]) in run.pids else n[0], escape(name))
    if without_pids != escape(name):
        return without_pids
    is_certain = path in run.made_privately
    is_fleeting = is_certain or (path in run.written and not os.path.lexists(path))
    return (is_fleeting and _without_random_part(name, is_certain)) or escape(name)


def pattern_for(target: str, access: Access, run: Run) -> str:
    if target.startswith("@"):
        return _pattern_for_last_name(f"/{target}", run) if "/" not in target else escape(target)
    if not target.startswith("/"):
        return target
    ends = [match.end() for match in re.finditer(r"/[^/]+", target)]
    names = [_pattern_for_last_name(target[:end], run) for end in ends]
    return "/" + "/".join([*names, *([ANY_NAMES] if access & Access.SUBTREE else [])])
