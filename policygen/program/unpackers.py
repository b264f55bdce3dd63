"""Recognises a packer's stub that was linked as an ordinary program, by what it does."""

from policygen.elf.packed import packed_error, payload_size
from policygen.program.invocations import Invocations
from policygen.program.modules import Module

# A JIT compiler, which may well carry compressed resources, has far more code than this.
_MAX_STUB_SIZE = 64 << 10


def refuse_unpacker(program: Module, invocations: Invocations) -> None:
    """Raises an error for a small program that is mostly payload and wants executable memory."""
    elf = program.elf
    code = sum(map(len, elf.code_ranges))
    # A large program shows within its first blocks that it is no stub.
    first = [extent[: 4 * _MAX_STUB_SIZE] for extent in elf.code_ranges]
    if sum(map(len, first)) - payload_size(elf, first) > _MAX_STUB_SIZE:
        return
    stub = code - payload_size(elf, elf.code_ranges)
    payload = payload_size(elf, (range(s.vaddr, s.vaddr + s.filesz) for s in elf.loads))
    if payload > stub and any(module is program for module, _ in invocations.executable_memory()):
        raise packed_error(elf)
