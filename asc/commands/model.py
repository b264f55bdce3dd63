"""asc model."""

import sys
from pathlib import Path

import click

from asc.commands import model_options
from asc.commands.output import FILE, Command, json_option, say, say_json, warn
from asc.commands.progress import status_line
from asc.model import text
from asc.model.paging import Eviction
from asc.model.prediction import Prediction, Request
from asc.model.reference_log import Counts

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


def _count(prediction: Prediction, trace: Path) -> Counts:
    source = sys.stdin.buffer if str(trace) == "-" else trace
    with status_line("reading the trace") as show:
        counts = prediction.count(source, lambda done: show(f"{done:,} references"))
    if counts.foreign_lines:
        warn(
            f"the trace has lines that are not lackey's ({counts.foreign_lines:,}), which may hide "
            "references; give valgrind a --log-file or a --log-fd of its own"
        )
    return counts


@click.command("model", cls=Command)
@click.option(
    "--machine",
    type=click.Choice(["paper", "this"]),
    default="paper",
    show_default=True,
    help="Take the paper's parameters, or measure this machine's.",
)
@click.option("--page-size", type=model_options.size, metavar="SIZE", help="Simulate such pages.")
@click.option(
    "--memory", type=model_options.size, metavar="SIZE", help="Simulate this much memory."
)
@click.option(
    "--fast-memory",
    type=model_options.size,
    metavar="SIZE",
    help="Simulate this cache and scratchpad.",
)
@click.option(
    "--program", type=FILE, metavar="APP", help="Predict the slowdown of APP, which was traced."
)
@click.option(
    "--native-time",
    type=model_options.duration,
    metavar="SECONDS",
    help="What the traced run takes without valgrind.",
)
@click.option(
    "--resident-pages",
    type=model_options.page_counts,
    metavar="N,...",
    help="The limits to predict. By default 4, 8, 16 and so on.",
)
@click.option(
    "--fault-cost",
    type=model_options.duration,
    metavar="MICROSECONDS",
    help="What a fault takes. By default it is measured.",
)
@click.option(
    "--eviction", type=click.Choice(["fifo", "lru"]), help="Which page goes. By default fifo."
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
    """Predict what encrypted code costs, for a TRACE from valgrind's lackey."""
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
        say_json(report)
    else:
        say(*text.lines(report))
