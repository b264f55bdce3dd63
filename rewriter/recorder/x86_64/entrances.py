"""Writes the jumps that replace moved instructions and lead into their stubs."""

from collections.abc import Iterable, Iterator, Sequence

from policygen.arch.detours import Detour
from policygen.arch.x86_64.detours import JUMP_SIZE, SHORT_JUMP_SIZE
from rewriter.recorder.stubs import Entrance
from rewriter.recorder.x86_64.assembly import Assembly, assemble
from rewriter.recorder.x86_64.stubs import Stubs, can_be_called


def _trap(size: int) -> bytes:
    """Returns int3 padding, so that a jump which the analysis missed stops the program."""
    return assemble("int3") * size


def _branch(mnemonic: str, address: int, target: int) -> bytes:
    code = Assembly(address)
    code.branch(mnemonic, target)
    return bytes(code.code)


def write_stubs(stubs: Stubs, detours: Sequence[Detour], is_far: bool) -> Iterator[Entrance]:
    """Writes a stub for each detour, and yields its entrances. `is_far` is set for a library."""
    islands = {detour.island for detour in detours}
    for detour in detours:
        start, end = detour.address, detour.address + len(detour.code)
        own_size = next((a for a in range(start, end) if a in islands), end) - start
        if detour.island is not None:
            distance = detour.island - start - SHORT_JUMP_SIZE
            short_jump = assemble("jmp 0")[:1] + distance.to_bytes(signed=True)
            yield Entrance(start, short_jump + _trap(own_size - SHORT_JUMP_SIZE))
            yield Entrance(detour.island, _trap(JUMP_SIZE), stubs.write(detour))
        elif not is_far and start + own_size == end and can_be_called(detour):
            call = _branch("call", end - JUMP_SIZE, stubs.write(detour, is_called=True))
            yield Entrance(start, assemble("nop") * (own_size - JUMP_SIZE) + call)
        else:
            yield Entrance(start, _trap(own_size), stubs.write(detour))


def as_edits(entrances: Iterable[Entrance]) -> dict[int, bytes]:
    """Turns entrances into edits of the program's own code, where a direct jump reaches a stub."""
    return {
        address: code if stub is None else _branch("jmp", address, stub) + code[JUMP_SIZE:]
        for address, code, stub in entrances
    }
