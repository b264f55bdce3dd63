"""Finds the loads and stores for the entries under `protect` and the marks of asc_trace.h."""

from collections.abc import Iterator
from dataclasses import replace

from policygen.arch.accesses import Operand
from policygen.metapolicy.document import suggestion
from policygen.metapolicy.protect import ListedSite, ProtectEntry
from policygen.policy.protection import Use, Variable
from policygen.program.modules import Module
from policygen.protect.coverage import AccessFinder, Coverage, use_at
from policygen.protect.fields import PATH, find_field

MARKED = Variable("the data", None)
_MAX_SIZE = 4 << 20
_RANGE_SIZE = 16


def _extents(finder: AccessFinder, entry: ProtectEntry) -> set[range]:
    """Returns the address ranges that an entry names. Static variables may share a name."""
    layout, elf = finder.layout, finder.program.elf
    if entry.extent is not None:
        return {entry.extent}
    if entry.symbol in layout.symbols:
        return layout.symbols[entry.symbol]
    if entry.symbol in layout.thread_locals:
        raise entry.line.error(
            f"`{entry.symbol}` is thread-local, and so has no one address,",
            "use asc_trace.h for it",
        )
    if path := PATH.fullmatch(entry.symbol):
        return find_field(elf, path["variable"], path["steps"], entry.line)
    otherwise = "if it is stripped, install its debug package, or give an address and a size"
    raise entry.line.error(
        f"{elf.path.name} has no variable `{entry.symbol}`",
        suggestion(entry.symbol, [*layout.symbols, "function-pointers"], otherwise),
    )


def _listed_use(program: Module, listed: ListedSite, variable: Variable) -> Use:
    """Checks an instruction that the entry lists under `loads` or `stores`, and returns its use."""
    starts = [a for a, name in program.facts.names.items() if name == listed.function]
    if listed.function and len(starts) != 1:
        raise listed.line.error(
            f"{program.path.name} has {len(starts)} functions called `{listed.function}`",
            "give the instruction's address",
        )
    site, verb = sum(starts) + listed.offset, "store" if listed.stores else "load"
    instruction = program.instrumenter.disassemble(site)
    if instruction is None:
        raise listed.line.error(f"no instruction starts at {site:#x}", "look it up with objdump -d")
    operand = program.instrumenter.operand_at(site)
    if not operand or not (operand.stores if listed.stores else operand.loads):
        raise listed.line.error(f"`{instruction}` is no {verb}", "look it up with objdump -d")
    if not operand.is_recordable:
        raise listed.line.error(
            f"a stub can't tell which bytes `{instruction}` touches", "take this site out"
        )
    return use_at(program, site, operand, variable)


def cover_entry(finder: AccessFinder, entry: ProtectEntry) -> Iterator[Coverage]:
    """Yields the loads and stores of each variable that an entry names."""
    coverages = []
    for extent in _extents(finder, entry) if entry.symbol or entry.extent is not None else ():
        if not finder.layout.is_variable(extent):
            raise entry.line.error(
                f"{extent.start:#x} is not in the program's writable data",
                "name a variable that the program can change; constants need no protection",
            )
        if len(extent) > _MAX_SIZE:
            raise entry.line.error("this is larger than the limit of 4 MiB", "name a part of it")
        coverages.append(finder.cover(entry.name, extent))
    coverages.sort(key=lambda coverage: (coverage.variable.extent or range(0)).start)
    for coverage in coverages or [Coverage(Variable(entry.name, None), [], [])]:
        listed = (_listed_use(finder.program, site, coverage.variable) for site in entry.sites)
        coverage.uses = list(dict.fromkeys([*coverage.uses, *listed]))
        yield coverage


def marked_uses(module: Module) -> Iterator[Use]:
    """Yields the instructions that the module's source marks with the macros of asc_trace.h."""
    for site in module.instrumenter.marked_instructions():
        operand = module.instrumenter.operand_at(site)
        no_access = Operand(_RANGE_SIZE, loads=False, stores=False, is_recordable=True)
        use = use_at(module, site, operand or no_access, MARKED)
        yield replace(use, forgets=operand is None)
