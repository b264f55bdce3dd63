"""Recognises a packer's stub that was linked as an ordinary program, by what it does."""

from collections.abc import Iterator
from mmap import PROT_EXEC

from policygen.packing import packed_error, payload_size
from policygen.reach import Reachability
from policygen.resolve import Resolver, Spot
from policygen.world import Module
from policygen.x86_64.syscalls import NUMBERS

_PROTECTING_CALLS = {NUMBERS[name] for name in ("mmap", "mprotect", "pkey_mprotect")}
_PROTECTION = 2  # its position among their arguments
# A compiler at run time, which may well carry compressed resources, has far more code.
_MAX_STUB_SIZE = 64 << 10


def _protections(program: Module, reach: Reachability, resolver: Resolver) -> Iterator[int]:
    """The constants that the program's own code passes."""
    for module, function, site in reach.sites():
        if site.numbers and _PROTECTING_CALLS.isdisjoint(site.numbers):
            continue
        for request in resolver.requests(module, function, site):
            if request.number in _PROTECTING_CALLS:
                passed = Spot(request.module, request.address, request.arguments[_PROTECTION])
                own = (spot for spot in resolver.origins(passed) if spot.module is program)
                yield from (value for spot in own for value in spot.value if isinstance(value, int))


def refuse_unpacker(program: Module, reach: Reachability, resolver: Resolver) -> None:
    """A small program that is mostly payload, and that asks for executable memory."""
    elf = program.elf
    code = sum(map(len, elf.code_ranges))
    # A large program shows within its first blocks that it is no stub.
    first = [extent[: 4 * _MAX_STUB_SIZE] for extent in elf.code_ranges]
    if sum(map(len, first)) - payload_size(elf, first) > _MAX_STUB_SIZE:
        return
    stub = code - payload_size(elf, elf.code_ranges)
    payload = payload_size(elf, (range(s.vaddr, s.vaddr + s.filesz) for s in elf.loads))
    if payload > stub and any(p & PROT_EXEC for p in _protections(program, reach, resolver)):
        raise packed_error(elf)
