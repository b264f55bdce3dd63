"""The writable globals that hold, are given, or are run as the address of a function."""

from collections.abc import Iterator

from policygen.program.modules import ProcessImage
from policygen.protect.coverage import WORD, Surveyor


def _initialised(image: ProcessImage, surveyor: Surveyor) -> Iterator[int]:
    program = image.program
    held = [(target, place) for place, target in surveyor.linkage.pointers.items()]
    for target, place in (*held, *surveyor.held_addresses):
        for module, address in image.bind(program, target):
            function = module.facts.function_at(address)
            if function and (address == function.start or isinstance(target, str)):
                yield place


def _used_as_such(surveyor: Surveyor) -> Iterator[int]:
    instrumenter = surveyor.program.instrumenter
    stores = instrumenter.function_address_escapes()
    for extent in surveyor.layout.writable:
        for address, site, operand, _ in surveyor.uses_of(extent).accesses:
            if address is None or operand.size != WORD:
                continue
            if site in stores if operand.stores else instrumenter.loads_code_pointer(site):
                yield address


def find_function_pointers(image: ProcessImage, surveyor: Surveyor) -> list[range]:
    addresses = {*_initialised(image, surveyor), *_used_as_such(surveyor)}
    words = (range(address, address + WORD) for address in sorted(addresses))
    return list(filter(surveyor.layout.is_variable, words))
