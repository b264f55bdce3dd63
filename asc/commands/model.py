"""`asc model` predicts the slowdown of encrypted code."""

import sys
from pathlib import Path

import click

from asc.commands import model_options
from asc.commands.output import FILE, Command, json_option, print_json, print_lines, warn
from asc.commands.progress import status_line
from asc.model import text
from asc.model.paging import Eviction
from asc.model.prediction import Prediction, Request
from asc.model.reference_log import Counts

# Each parameter is required if any of those listed beside it is given.
_NEEDS = {
    "trace": ("program", "page_size", "memory", "fast_memory"),
    "program": ("native_time", "resident_pages", "fault_cost", "eviction"),
    "native_time": ("program",),
}


def _check_usage(context: click.Context) -> None:
    def spelled(name: str) -> str:
        return "a TRACE" if name == "trace" else f"--{name.replace('_', '-')}"

    for needed, dependants in _NEEDS.items():
        for name in dependants:
            if context.params[name] is not None and context.params[needed] is None:
                raise click.UsageError(f"{spelled(name)} needs {spelled(needed)}; give that too")


def _count(prediction: Prediction, log: Path) -> Counts:
    source = sys.stdin.buffer if str(log) == "-" else log
    with status_line("reading the log") as show:
        counts = prediction.count(source, lambda done: show(f"{done:,} references"))
    if counts.foreign_lines:
        warn(
            f"the log has lines that are not lackey's ({counts.foreign_lines:,}), which may hide "
            "references; give valgrind a --log-file or a --log-fd of its own"
        )
    return counts


@click.command("model", cls=Command)
@click.option(
    "--machine",
    type=click.Choice(["paper", "this"]),
    default="paper",
    show_default=True,
    help="Use the parameters from Nicol and Okhravi's paper, or measure this machine's.",
)
@click.option(
    "--page-size", type=model_options.size, metavar="SIZE", help="Simulate pages of this size."
)
@click.option(
    "--memory", type=model_options.size, metavar="SIZE", help="Simulate this much main memory."
)
@click.option(
    "--fast-memory",
    type=model_options.size,
    metavar="SIZE",
    help="Simulate a cache and a scratchpad of this size.",
)
@click.option(
    "--program", type=FILE, metavar="APP", help="Predict the slowdown of APP, which valgrind ran."
)
@click.option(
    "--native-time",
    type=model_options.duration,
    metavar="SECONDS",
    help="How long the same run takes without valgrind.",
)
@click.option(
    "--resident-pages",
    type=model_options.page_counts,
    metavar="N,...",
    help="The numbers of decrypted pages to predict for. The default is 4, 8, 16 and so on.",
)
@click.option(
    "--fault-cost",
    type=model_options.duration,
    metavar="MICROSECONDS",
    help="How long one page fault takes. By default, asc measures it.",
)
@click.option(
    "--eviction",
    type=click.Choice(["fifo", "lru"]),
    help="The page replacement policy. The default is fifo.",
)
@click.option("--figure", type=FILE, metavar="OUT", help="Draw the paper's figure 2 as SVG.")
@json_option
@click.argument("trace", type=FILE, required=False)
@click.pass_context
def command(
    context: click.Context,
    /,
    machine: str,
    program: Path | None,
    native_time: float | None,
    resident_pages: tuple[int, ...] | None,
    fault_cost: float | None,
    eviction: str | None,
    figure: Path | None,
    as_json: bool,
    trace: Path | None,
    **sizes: int | None,
) -> None:
    """Predict the slowdown of encrypted code from TRACE, a log of valgrind's lackey tool."""
    _check_usage(context)
    request = Request(
        measures_host=machine == "this",
        sizes={name: size for name, size in sizes.items() if size is not None},
        figure=figure,
        program=program,
        native_seconds=native_time,
        resident_pages=resident_pages,
        fault_seconds=fault_cost / 1e6 if fault_cost else None,
        eviction=Eviction(eviction or Eviction.FIFO),
    )
    prediction = Prediction(request)
    if trace:
        report = prediction.for_counts(_count(prediction, trace))
    else:
        report = prediction.for_papers_workload()
    if as_json:
        print_json(report)
    else:
        print_lines(*text.lines(report))
