"""Finds the files behind a list of children, and notices when they have changed.

`asc status` and each refresh run this, so it imports nothing of the analysis.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from policygen.elf.digest import content_digest
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.metapolicy.language import MetaPolicy
from policygen.plugins.catalog import has_other_answers
from policygen.policy import Policy
from policygen.policy.children import Child, Children
from policygen.policy.recipe import surroundings
from policygen.policy.summary import tracer_reasons

# The kernel reads this much of a script, and follows this many scripts to an ELF file.
_HEAD_SIZE, _MAX_SCRIPTS = 256, 5
# A refresh must find the same program as the install did, so the caller's PATH doesn't count.
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Hardening(NamedTuple):
    """What a hardened file says about itself."""

    policy: Policy
    identity: bytes  # It stays the same if the same original is hardened again.
    original: Callable[[], bytes]

    @property
    def needs_helper(self) -> bool:
        policy = self.policy
        return bool(policy.encryption or tracer_reasons(policy, policy.recipe.audit))


# Only the rewriter can read a hardened file, so the caller supplies this. A plain file gives None.
ReadHardening: TypeAlias = Callable[[ElfFile], Hardening | None]


class Host(NamedTuple):
    """What only the installer knows about the files on this host."""

    own_path: Path  # where the hardened file lies
    read_hardening: ReadHardening


@dataclass(frozen=True)
class Located:
    """One program of the list, or the interpreter of one. Only an ELF file has `elf`."""

    child: Child
    elf: ElfFile | None = None
    hardening: Hardening | None = None
    error: AscError | None = None  # why it can't be executed


def _hash(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


def _command_of_env(words: list[str]) -> str | None:
    """Skips env's options and assignments, as in `env -S -u HOME LANG=C perl -w`."""
    rest = iter(words)
    for word in rest:
        if word in ("-u", "-C", "--unset", "--chdir"):
            next(rest, None)
        elif (name := word.removeprefix("-S")) and not name.startswith("-") and "=" not in name:
            return name
    return None


def _interpreters(script: str, first_line: bytes) -> list[str]:
    """Returns the programs that are executed for a script, in their order."""
    interpreter, *words = [os.fsdecode(word) for word in first_line[2:].split()] or [""]
    if not interpreter.startswith("/") or "\0" in interpreter or first_line.endswith(b"\r"):
        remedy = "begin it with a line such as `#!/bin/sh`, with no carriage return"
        raise AscError(f"{script} names no interpreter by an absolute path", remedy)
    if os.path.basename(interpreter) != "env" or not (name := _command_of_env(words)):
        return [interpreter]
    if not (found := shutil.which(name, path=_SYSTEM_PATH)) or not found.startswith("/"):
        remedy = "give the interpreter's path in the script's first line"
        raise AscError(f"{script} needs {name}, which is in none of {_SYSTEM_PATH}", remedy)
    return [interpreter, found]


def _first_line(path: str) -> bytes:
    if not os.path.isfile(path):
        kind = "is no regular file" if os.path.exists(path) else "doesn't exist"
        raise AscError(f"{path} {kind}", "give the path of one program, without wildcards")
    try:
        with open(path, "rb") as stream:
            return stream.read(_HEAD_SIZE).partition(b"\n")[0]
    except OSError as error:
        raise AscError(f"can't read {path}: {error.strerror}", "check its permissions") from error


def _locate(path: str, scripts: tuple[str, ...], read: ReadHardening) -> Iterator[Located]:
    """Yields a program and its interpreters. `scripts` are those that have led to it."""
    real_path, script = os.path.realpath(path), scripts[0] if scripts else ""
    if (line := _first_line(path)).startswith(b"#!"):
        if len(scripts) == _MAX_SCRIPTS:
            raise AscError(f"{script} has scripts for interpreters without end", "mend it")
        yield Located(Child(path, real_path, _hash(real_path), script))
        for interpreter in _interpreters(path, line):
            yield from _locate(interpreter, (*scripts, path), read)
        return
    if not line.startswith(b"\x7fELF"):
        raise AscError(f"{path} is neither a program nor a script", "begin a script with `#!`")
    elf = read_elf(Path(path))
    if hardening := read(elf):
        recipe = hardening.policy.recipe.as_json()
        content = _hash(hardening.identity.hex(), recipe, hardening.needs_helper)
    else:
        content = content_digest(elf).hex()
    fingerprint = _hash(real_path, content, surroundings(MetaPolicy()))
    yield Located(Child(path, real_path, fingerprint, script), elf, hardening)


def locate(paths: Iterable[str], read: ReadHardening) -> list[Located]:
    """Returns the listed programs, and then the interpreters that they bring."""
    listed, brought = dict[str, Located](), dict[str, Located]()
    for path in paths:
        try:
            listed[path], *interpreters = _locate(path, (), read)
        except AscError as error:
            listed[path], interpreters = Located(Child(path, real_path=""), error=error), []
        brought = {found.child.path: found for found in interpreters} | brought
    return [*listed.values(), *(brought[path] for path in sorted(brought.keys() - listed.keys()))]


def library_digest(path: str) -> str:
    try:
        return content_digest(read_elf(Path(path))).hex()
    except AscError:
        return ""


def outdated_analysis(
    child: Child, elf: ElfFile, facts: Path | None, digest: Callable[[str], str] = library_digest
) -> str:
    """Says what has changed around a child's own file since its analysis, or returns ""."""
    for path, earlier in child.libraries:
        if digest(path) != earlier:
            return f"{path} has changed, which its child {child.path} uses"
    if child.plugin_search and has_other_answers(elf, child.plugin_search, facts):
        return f"plug-ins of its child {child.path} have come or gone"
    return ""


def outdated_children(children: Children, read: ReadHardening, facts: Path | None) -> str:
    """Says why the bound may no longer suit the children, or returns ""."""
    listed = (child.path for child in children.programs if not child.interpreter_of)
    now, digest = {found.child.path: found for found in locate(listed, read)}, cache(library_digest)
    for child in children.programs:
        found = now.pop(child.path, None)
        if not found or found.child.fingerprint != child.fingerprint:
            is_gone = found and found.error
            return f"its child {child.path} has {'gone' if is_gone else 'changed'}"
        if found.elf and (cause := outdated_analysis(child, found.elf, facts, digest)):
            return cause
    return next((f"its child {new.child.interpreter_of} has changed" for new in now.values()), "")
