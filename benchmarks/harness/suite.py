"""Reads a suite, which is a directory with one NAME.toml for each benchmark."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from policygen.errors import AscError

_SHAPE = "give `programs`, a list of paths, and the text `run`; `prepare` and `meta` are optional"


@dataclass(frozen=True)
class Benchmark:
    file: Path
    programs: list[str]
    run: str
    prepare: str = ""
    meta: str = ""

    @property
    def name(self) -> str:
        return self.file.stem


def _read(file: Path) -> Benchmark:
    try:
        fields = tomllib.loads(file.read_text())
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise AscError(f"{file}: {error}", "write it as TOML") from error
    if unknown := fields.keys() - {"programs", "run", "prepare", "meta"}:
        raise AscError(f"{file}: `{min(unknown)}` is unknown", _SHAPE)
    programs = fields.pop("programs", None)
    if not (programs and isinstance(programs, list) and "run" in fields):
        raise AscError(f"{file}: there is nothing to run", _SHAPE)
    if not all(isinstance(text, str) for text in (*programs, *fields.values())):
        raise AscError(f"{file}: a value is not text", _SHAPE)
    if len({Path(program).name for program in programs}) < len(programs):
        raise AscError(f"{file}: two programs have the same name", "copy one in `prepare`")
    return Benchmark(file.absolute(), programs, **fields)


def read_suite(directory: Path, names: Sequence[str] = ()) -> list[Benchmark]:
    """Returns the named benchmarks, or all of them."""
    files = {file.stem: file for file in sorted(directory.glob("*.toml"))}
    if not files:
        raise AscError(f"{directory} holds no benchmark", f"write a NAME.toml there, and {_SHAPE}")
    if unknown := set(names) - files.keys():
        raise AscError(f"{directory} has no {min(unknown)}.toml", f"choose from {', '.join(files)}")
    return [_read(files[name]) for name in names or files]
