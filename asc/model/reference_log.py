"""Reads a reference log of valgrind's lackey, and counts each memory's misses and code faults."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from asc.model.code_pages import read_code
from asc.model.geometry import Geometry
from asc.model.paging import Eviction, Paging
from asc.model.simulator import run_simulator
from policygen.errors import AscError

# A stream must have a file descriptor, and must not have been read from.
ReferenceLog = Path | IO[bytes]
_HOW_TO_RECORD = "record it with `valgrind --tool=lackey --trace-mem=yes --log-file=TRACE CMD...`"


@dataclass(frozen=True)
class Traffic:
    """The misses and write-backs of one memory, either as totals or per reference."""

    misses: float
    write_backs: float

    @property
    def transfers(self) -> float:
        return self.misses + self.write_backs


@dataclass(frozen=True)
class Counts:
    references: int
    instructions: int
    foreign_lines: int
    traffic: dict[str, Traffic]
    faults: dict[int, int]


def _hierarchy_options(geometry: Geometry) -> Iterator[str]:
    cache = (geometry.line_size.bit_length() - 1, geometry.sets, geometry.ways)
    pages = (geometry.page_size.bit_length() - 1, geometry.scratchpad_pages, geometry.memory_pages)
    yield "-h" + ",".join(map(str, cache + pages))


def _pager_options(paging: Paging) -> Iterator[str]:
    yield from (f"-c{span.start},{len(span)}" for span in paging.code.evictable)
    yield from (f"-o{span.start},{len(span)}" for span in paging.code.entry_instructions)
    if paging.code.is_fixed:
        yield "-x"
    option = "-f" if paging.eviction == Eviction.FIFO else "-l"
    yield from (f"{option}{limit - paging.code.mixed_pages}" for limit in paging.limits)


def _check(answer: dict[str, Any], name: str, paging: Paging | None) -> None:
    if answer["ending"] == "unreadable":
        raise AscError(f"can't read {name}", "give a file or a pipe that holds valgrind's log")
    if answer["ending"] == "malformed":
        raise AscError(
            f"line {answer['lines']} of {name} is a damaged reference",
            f"{_HOW_TO_RECORD}, so that no other output mixes in",
        )
    if not answer["instructions"]:
        raise AscError(
            f"{name} has no instruction in lackey's format", f"unpack it, or {_HOW_TO_RECORD}"
        )
    if answer["ending"] == "cut off":
        raise AscError(
            f"{name} ends in the middle of line {answer['lines'] + 1}",
            "record it again with more space, or remove that line",
        )
    if paging and "faults" not in answer:
        raise AscError(
            f"{name} never reaches the entry point of {paging.code.path}",
            "name the very file that valgrind ran, and keep the start of the log",
        )


def count(
    log: ReferenceLog,
    geometry: Geometry | None = None,
    paging: Paging | None = None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Counts:
    """Counts the log's events.

    `traffic` is empty without a geometry, and `faults` without paging.
    """
    options = [*(_hierarchy_options(geometry) if geometry else ())]
    options += _pager_options(paging) if paging else ()
    with log.open("rb") if isinstance(log, Path) else nullcontext(log) as stream:
        answer = run_simulator(options, stream, lambda line: on_progress(line["references"]))
    _check(answer, str(log) if isinstance(log, Path) else "the log", paging)
    levels = ("cache", "scratchpad", "memory") if geometry else ()
    return Counts(
        answer["references"],
        answer["instructions"],
        answer["foreign_lines"],
        {level: Traffic(*answer[level]) for level in levels},
        dict(zip(paging.limits, answer["faults"], strict=True)) if paging else {},
    )


def count_faults(
    log: ReferenceLog, program: Path, limits: Iterable[int], eviction: Eviction = Eviction.FIFO
) -> dict[int, int]:
    """Returns the faults on the original `program`'s code, for each number of resident pages."""
    return count(log, paging=Paging(read_code(program), tuple(limits), eviction)).faults
