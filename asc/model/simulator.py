"""Runs asc-simulator, which prints its progress and its result as lines of JSON."""

import json
import subprocess
from collections.abc import Callable, Sequence
from typing import IO, Any

from policygen.errors import AscError
from rewriter.native import simulator_path


def run_simulator(
    arguments: Sequence[str],
    source: IO[bytes] | None = None,
    on_line: Callable[[dict[str, Any]], None] = lambda _: None,
) -> dict[str, Any]:
    """Calls `on_line` with each line, and returns the last one."""
    answer: dict[str, Any] = {}
    with subprocess.Popen(
        [simulator_path(), *arguments], stdin=source or subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as helper:
        assert helper.stdout
        for line in helper.stdout:
            on_line(answer := json.loads(line))
    if status := helper.returncode:
        how = f"status {status}" if status > 0 else f"signal {-status}"
        raise AscError(
            f"asc-simulator has ended with {how}", "if memory is short, simulate a smaller --memory"
        )
    return answer
