"""asc model."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from asc.commands import model_options
from asc.commands.output import FILE, Command, json_option, say, say_json, warn
from asc.commands.progress import status_line
from asc.model import host, paper, text
from asc.model.code_pages import read_code
from asc.model.geometry import Geometry
from asc.model.machine import Machine
from asc.model.paging import Eviction, Paging, doubling_limits
from asc.model.report import lucas_report, paging_report, trace_report
from asc.model.trace import Counts, count
from asc.store.atomic_files import replace_file
from asc.store.replaceable import check_replaceable, has_mark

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


def _count(trace: Path, geometry: Geometry, paging: Paging | None) -> Counts:
    source = sys.stdin.buffer if str(trace) == "-" else trace
    with status_line("reading the trace") as show:
        counts = count(source, geometry, paging, lambda done: show(f"{done:,} references"))
    if counts.foreign_lines:
        warn(
            f"the trace has lines that are not lackey's ({counts.foreign_lines:,}), which may hide "
            "references; give valgrind a --log-file or a --log-fd of its own"
        )
    return counts


def _papers_two_machines(measured: Machine | None) -> list[Machine]:
    """One for each of the page sizes in its table and its figure."""
    base = measured or paper.fitted_machine(paper.GEOMETRY)
    return [
        replace(base, geometry=replace(base.geometry, page_size=size)) for size in paper.PAGE_SIZES
    ]


def _write_figure(path: Path, machines: list[Machine]) -> None:
    # Imported late, since only this needs the plotting library.
    from asc.model.figure import TITLE, draw

    check_replaceable(path, "figure of asc's", has_mark(b"<svg", TITLE.encode()), "--figure")
    replace_file(path, draw(machines), 0o644)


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
    geometry = host.host_geometry() if machine == "this" else paper.GEOMETRY
    geometry = replace(geometry, **{name: size for name, size in sizes.items() if size is not None})
    paging = None
    if program:
        code = read_code(program)
        limits = resident_pages or doubling_limits(code)
        paging = Paging(code, limits, Eviction(eviction or Eviction.FIFO))

    measured = host.measure_machine(geometry) if machine == "this" else None
    # Before the trace, which may take an hour and come only once.
    fault_seconds = 0.0
    if paging:
        fault_seconds = fault_cost / 1e6 if fault_cost else host.measure_fault_seconds()
    if figure:
        _write_figure(figure, _papers_two_machines(measured))

    if trace:
        counts = _count(trace, geometry, paging)
        report = trace_report(measured or paper.described_machine(geometry), counts)
        if paging and native_time:
            report["paging"] = paging_report(paging, counts, native_time, fault_seconds)
    else:
        report = lucas_report(_papers_two_machines(measured))
    if as_json:
        say_json(report)
    else:
        say(*text.lines(report))
