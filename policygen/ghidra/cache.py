"""Facts with Ghidra's second opinion, cached apart from those of the built-in engine alone."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

from policygen.elf.file import ElfFile
from policygen.facts import Facts
from policygen.facts.cache import FactCache
from policygen.ghidra.discovery import Survey
from policygen.ghidra.locate import Ghidra
from policygen.ghidra.process import SCRIPT
from policygen.ghidra.session import Launcher, Session
from policygen.ghidra.value_queries import Inquiry
from policygen.phrases import listing

DEFAULT_TIME_LIMIT = 900


@dataclass(frozen=True)
class GhidraSettings:
    ghidra: Ghidra
    time_limit: float = DEFAULT_TIME_LIMIT  # in seconds, for each file


@dataclass(frozen=True)
class ExaminedFacts(Facts):
    # Kept with the facts, so that an install from the cache reports them too.
    failures: dict[int, str] = field(default_factory=dict)


class GhidraCache(FactCache):
    """Use it in a `with` statement, which stops Ghidra if it had to be started."""

    def __init__(self, folder: Path, settings: GhidraSettings) -> None:
        super().__init__(folder)
        self._built_in, self._time_limit = FactCache(folder), settings.time_limit
        self._cleanup = ExitStack()
        self._launcher = Launcher(settings.ghidra, self._cleanup)
        engine = settings.ghidra.version.encode() + SCRIPT.read_bytes()
        self._suffix = f".ghidra-{hashlib.blake2b(engine, digest_size=8).hexdigest()}"
        self.warnings: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def entry_for(self, elf: ElfFile) -> Path:
        return super().entry_for(elf).with_suffix(self._suffix)

    def facts_of(self, elf: ElfFile) -> Facts:
        facts = super().facts_of(elf)
        if isinstance(facts, ExaminedFacts) and (failures := facts.failures):
            places = listing((f"{elf.path.name}+{start:#x}" for start in failures), shown=3)
            self.warnings.append(
                f'Ghidra could not decompile {places} ("{failures[min(failures)]}"), so only the '
                f"built-in engine's answer counts there"
            )
        return facts

    def _extract(self, elf: ElfFile) -> Facts:
        facts = self._built_in.facts_of(elf)
        session = Session(self._launcher, elf, self._time_limit)
        survey = Survey(session, elf)
        facts = survey.extend(facts)
        opinion = Inquiry(session, elf, facts, survey.uncharted).run()
        # The survey may have changed a function's flow, so no summary is carried over.
        examined = ExaminedFacts(**{f.name: getattr(facts, f.name) for f in fields(facts)})
        return replace(examined, ghidra_values=opinion, summaries={}, failures=session.failures)
