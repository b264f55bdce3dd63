"""The writable globals that hold, are given, or are run as the address of a function."""

from collections.abc import Iterator

from policygen.arch.x86_64.pointers import NEARBY
from policygen.program.modules import World
from policygen.protect.coverage import WORD, Surveyor


def _initialised(world: World, surveyor: Surveyor) -> Iterator[int]:
    program = world.program
    held = [(target, place) for place, target in surveyor.linkage.pointers.items()]
    for target, place in (*held, *surveyor.held_addresses):
        for module, address in world.bind(program, target):
            function = module.facts.function_at(address)
            if function and (address == function.start or isinstance(target, str)):
                yield place


def _used_as_such(surveyor: Surveyor) -> Iterator[int]:
    program, found = surveyor.program, surveyor.globals
    code = (origin for extent in program.elf.code_ranges for origin in found.origins(extent))
    starts = {function.start for function in program.facts.functions}
    stores = {site for o in code if o.address in starts for site in found.trail(o, NEARBY).escapes}
    for extent in surveyor.layout.writable:
        for address, site, operand, _ in surveyor.traffic(extent).touches:
            if address is None or operand.size != WORD:
                continue
            instruction = program.text.instruction_at(site)
            if site in stores if operand.stores else found.is_called(instruction):
                yield address


def find_function_pointers(world: World, surveyor: Surveyor) -> list[range]:
    addresses = {*_initialised(world, surveyor), *_used_as_such(surveyor)}
    words = (range(address, address + WORD) for address in sorted(addresses))
    return list(filter(surveyor.layout.is_variable, words))
