"""Finds the writable globals that are function pointers."""

from collections.abc import Iterator

from policygen.program.modules import ProcessImage
from policygen.protect.coverage import WORD, AccessFinder


def _initialised(image: ProcessImage, finder: AccessFinder) -> Iterator[int]:
    """Yields the words that hold a function's address when the program starts."""
    program = image.program
    held = [(target, place) for place, target in finder.linkage.pointers.items()]
    for target, place in (*held, *finder.held_addresses):
        for module, address in image.bind(program, target):
            function = module.facts.function_at(address)
            if function and (address == function.start or isinstance(target, str)):
                yield place


def _used_as_pointers(finder: AccessFinder) -> Iterator[int]:
    """Yields the words that get a function's address stored in them, or are called through."""
    instrumenter = finder.program.instrumenter
    stores = instrumenter.function_address_escapes()
    for extent in finder.layout.writable:
        for address, site, operand, _ in finder.uses_of(extent).accesses:
            if address is None or operand.size != WORD:
                continue
            if operand.stores:
                if site in stores:
                    yield address
            elif instrumenter.loads_code_pointer(site):
                yield address


def find_function_pointers(image: ProcessImage, finder: AccessFinder) -> list[range]:
    addresses = {*_initialised(image, finder), *_used_as_pointers(finder)}
    words = (range(address, address + WORD) for address in sorted(addresses))
    return list(filter(finder.layout.is_variable, words))
