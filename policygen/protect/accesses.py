"""From the entries under `protect`, and the header's primitives, to loads and stores."""

from collections.abc import Iterator
from dataclasses import replace

from policygen.arch.accesses import Operand
from policygen.metapolicy.document import suggestion
from policygen.metapolicy.protect import ListedSite, Wish
from policygen.policy.protection import Use, Variable
from policygen.program.modules import Module
from policygen.protect.coverage import Coverage, Surveyor, use_at
from policygen.protect.fields import PATH, find_field

MARKED = Variable("the data", None)
_MAX_SIZE = 4 << 20
_RANGE_SIZE = 16


def _extents(surveyor: Surveyor, wish: Wish) -> set[range]:
    layout, elf = surveyor.layout, surveyor.program.elf
    if wish.extent is not None:
        return {wish.extent}
    if wish.symbol in layout.symbols:
        return layout.symbols[wish.symbol]
    if wish.symbol in layout.thread_locals:
        raise wish.line.error(
            f"`{wish.symbol}` is thread-local, and so has no one address,", "use asc_trace.h for it"
        )
    if path := PATH.fullmatch(wish.symbol):
        return find_field(elf, path["variable"], path["steps"], wish.line)
    otherwise = "if it is stripped, install its debug package, or give an address and a size"
    raise wish.line.error(
        f"{elf.path.name} has no variable `{wish.symbol}`",
        suggestion(wish.symbol, [*layout.symbols, "function-pointers"], otherwise),
    )


def _listed_use(program: Module, listed: ListedSite, variable: Variable) -> Use:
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


def cover_wish(surveyor: Surveyor, wish: Wish) -> Iterator[Coverage]:
    coverages = []
    for extent in _extents(surveyor, wish) if wish.symbol or wish.extent is not None else ():
        if not surveyor.layout.is_variable(extent):
            raise wish.line.error(
                f"{extent.start:#x} is not in the program's writable data",
                "name a variable that the program can change; constants need no protection",
            )
        if len(extent) > _MAX_SIZE:
            raise wish.line.error("this is larger than the limit of 4 MiB", "name a part of it")
        coverages.append(surveyor.cover(wish.name, extent))
    coverages.sort(key=lambda coverage: (coverage.variable.extent or range(0)).start)
    for coverage in coverages or [Coverage(Variable(wish.name, None), [], [])]:
        listed = (_listed_use(surveyor.program, site, coverage.variable) for site in wish.sites)
        coverage.uses = list(dict.fromkeys([*coverage.uses, *listed]))
        yield coverage


def marked_uses(module: Module) -> Iterator[Use]:
    for site in module.instrumenter.marked_instructions():
        operand = module.instrumenter.operand_at(site)
        no_access = Operand(_RANGE_SIZE, loads=False, stores=False, is_recordable=True)
        use = use_at(module, site, operand or no_access, MARKED)
        yield replace(use, forgets=operand is None)
