"""Analyses one child, and caches the result, since all programs of a service share their list."""

import contextlib
import fcntl
import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TextIO

from policygen.analyse import analyse
from policygen.children.calls import Calls, calls_of
from policygen.children.locate import Located, library_digest, outdated_analysis
from policygen.detours.planning import with_detours
from policygen.elf.file import ElfFile
from policygen.elf.search import using_library_path
from policygen.facts.cache import FactCache, engine_version
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.libraries import Libraries
from policygen.policy import Role
from policygen.policy.children import Child
from policygen.policy.recipe import Recipe
from policygen.policy.summary import tracer_reasons
from policygen.program.modules import Progress


@dataclass(frozen=True)
class Analysed:
    child: Child
    calls: Calls
    loader: str  # empty for a static program
    executes_others: bool
    needs_tracer: bool  # if it is hardened

    def as_json(self) -> str:
        calls = [(number, values and sorted(values)) for number, values in self.calls.items()]
        return json.dumps(asdict(self) | {"calls": calls})

    @staticmethod
    def from_json(text: str) -> "Analysed":
        fields = json.loads(text)
        calls = {number: values and frozenset(values) for number, values in fields["calls"]}
        return Analysed(**fields | {"child": Child.from_json(fields["child"]), "calls": calls})


@cache
def _analysis_version() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.blake2b(b"".join(map(Path.read_bytes, sources)), key=engine_version()).digest()


def _meta_for(found: Located, parent: MetaPolicy, recipe: Recipe) -> MetaPolicy:
    """Returns the parts of a meta-policy that decide which code the child can run."""
    if found.hardening:
        own = found.hardening.policy.recipe.meta()
        libraries = replace(own.libraries, may_be_gone=True)
        return MetaPolicy(libraries=libraries, symbols=own.symbols, name_services=own.name_services)
    if recipe.service_root:
        # A service's child may run as a copy under the parent's meta-policy, or as a plain file.
        return MetaPolicy(
            denied=parent.denied,
            kills_denied=parent.kills_denied,
            libraries=Libraries(listed=parent.libraries.listed, may_be_gone=True),
            symbols=parent.symbols,
        )
    return MetaPolicy()


def _analyse(
    child: Child, elf: ElfFile, meta: MetaPolicy, cache: FactCache, progress: Progress
) -> Analysed:
    outcome = analyse(elf, meta, cache, progress)
    policy, loader = outcome.policy, outcome.image.loader
    calls, open_cause = calls_of(outcome, cache.directory)
    paths = (str(o.path) for o in policy.objects if o.role not in (Role.PROGRAM, Role.VDSO))
    libraries = tuple((path, library_digest(path)) for path in paths)
    return Analysed(
        replace(
            child, libraries=libraries, plugin_search=policy.plugin_search, open_cause=open_cause
        ),
        calls,
        loader=str(loader.path) if loader else "",
        executes_others=outcome.findings.executes_others,
        needs_tracer=bool(tracer_reasons(with_detours(policy, outcome.findings), audit=False)),
    )


@contextlib.contextmanager
def _locked(entry: Path) -> Iterator[TextIO]:
    """A service's copies are made in parallel, and the others wait for the first one's result."""
    entry.parent.mkdir(mode=0o700, exist_ok=True)
    with entry.open("a+") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        stream.seek(0)
        yield stream


def _cached(
    child: Child, elf: ElfFile, meta: MetaPolicy, library_path: str, facts: Path, progress: Progress
) -> Analysed:
    question = json.dumps([asdict(child), repr(meta), library_path]).encode()
    name = hashlib.blake2b(question, key=_analysis_version(), digest_size=20).hexdigest()
    with _locked(facts / f"child-{name}") as entry:
        # An entry is empty at first, and cut short if its writer was killed.
        with contextlib.suppress(json.JSONDecodeError):
            known = Analysed.from_json(entry.read())
            if not outdated_analysis(known.child, elf, facts):
                for path, _ in known.child.libraries:
                    progress(Path(path))
                return known
        analysed = _analyse(child, elf, meta, FactCache(facts), progress)
        entry.truncate(0)
        entry.write(analysed.as_json())
        return analysed


def analyse_child(
    found: Located, parent: MetaPolicy, recipe: Recipe, facts: Path, progress: Progress
) -> Analysed:
    """Analyses an ELF file of the list. `progress` is called with each file that it depends on."""
    assert found.elf
    elf, hardening, meta = found.elf, found.hardening, _meta_for(found, parent, recipe)
    # A plain child inherits its parent's environment.
    library_path = (hardening.policy.recipe if hardening else recipe).library_path
    if hardening:
        elf = ElfFile(elf.path, hardening.original())
    with using_library_path(library_path):
        if hardening and hardening.policy.encryption:
            return _analyse(found.child, elf, meta, FactCache(facts, secret=elf), progress)
        return _cached(found.child, elf, meta, library_path, facts, progress)
