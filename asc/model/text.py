"""Formats the report of `asc model` as text."""

from collections.abc import Iterator, Sequence

from asc.model.geometry import KIB
from asc.model.report import Report


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        cells = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True))
        yield "  ".join(("", name.ljust(widths[0]), *cells))


def _machine(machine: Report) -> Iterator[str]:
    yield (
        f"Machine: {machine['fast_memory'] // KIB:,} KiB of fast memory ({machine['ways']} ways, "
        f"lines of {machine['line_size']}), {machine['memory'] // KIB:,} KiB of main memory"
    )
    times = {
        "an instruction": "instruction_ns",
        "a cache line": "line_transfer_ns",
        "copying 1 KiB": "copy_per_kib_ns",
        "decrypting 1 KiB": "cipher_per_kib_ns",
        "a page miss": "disk_miss_ns",
        "its write-back": "disk_write_back_ns",
    }
    yield from _table([(name, f"{machine[key]:,.2f} ns") for name, key in times.items()])


def _log_totals(totals: Report) -> Iterator[str]:
    yield f"Log: {totals['references']:,} references, {totals['instructions']:,} of them fetches"
    rows = [
        (level, f"{totals[level]['misses']:,}", f"{totals[level]['write_backs']:,}")
        for level in ("cache", "scratchpad", "memory")
    ]
    yield from _table([("", "misses", "write-backs"), *rows])


def _costs(costs: Sequence[Report]) -> Iterator[str]:
    rows = [
        (
            f"{row['page_size'] / KIB:g}K {row['scheme']} {source}",
            *(f"{figure:,.2f}" for figure in row[source].values()),
        )
        for row in costs
        for source in ("model", "simulator")
        if source in row
    ]
    yield from _table([("", *(key.replace("_", " ") for key in costs[0]["model"])), *rows])


def _paging(paging: Report) -> Iterator[str]:
    yield (
        f"{paging['program']}: {paging['code_pages']:,} code pages, {paging['eviction'].upper()}, "
        f"{paging['native_seconds']:g} s native, {paging['fault_seconds'] * 1e6:.1f} us a fault"
    )
    rows = [
        (str(limit["resident_pages"]), f"{limit['faults']:,}", f"{limit['slowdown']:,.2f}")
        for limit in paging["limits"]
    ]
    yield from _table([("resident pages", "faults", "slowdown"), *rows])


def lines(report: Report) -> Iterator[str]:
    yield from _machine(report["machine"])
    yield ""
    if totals := report.get("trace"):
        yield from _log_totals(totals)
        yield ""
        deviation = f"{totals['disk_deviation']:,.2f}"
        yield f"Nanoseconds per reference (the disk's deviate by {deviation} between runs)"
    else:
        yield "Nanoseconds per reference of lucas, with fitted rates of dirty evictions"
    yield from _costs(report["costs"])
    if paging := report.get("paging"):
        yield ""
        yield from _paging(paging)
