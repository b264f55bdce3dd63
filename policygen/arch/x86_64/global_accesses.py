"""Indexes every instruction that accesses a global variable, or computes a pointer to one."""

from bisect import bisect_left
from typing import NamedTuple

from iced_x86 import Code, Instruction, Mnemonic, OpKind, Register

from policygen.arch.accesses import LOCAL_SEARCH, Escape, ExtentUses, MemoryAccess, SearchLimits
from policygen.arch.x86_64.listing import Listing
from policygen.arch.x86_64.operands import fixed_address, memory_operand
from policygen.arch.x86_64.pointers import Pointers, PointerUses
from policygen.arch.x86_64.references import WIDEST_OPERAND

_WIDE_IMMEDIATES = (OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64, OpKind.IMMEDIATE64)


class Origin(NamedTuple):
    """An instruction that holds a constant address, from which accesses may be computed."""

    address: int
    instruction: Instruction


class Globals:
    def __init__(self, listing: Listing) -> None:
        self.listing, self.pointers = listing, Pointers(listing)
        self._pointer_uses: dict[tuple[int, SearchLimits], PointerUses] = {}
        self._direct: list[MemoryAccess] = []
        self._origins: list[Origin] = []
        for instruction in listing.instructions():
            self._note(instruction)
        self._direct.sort(key=lambda access: access.origin)
        self._origins.sort(key=lambda origin: origin.address)

    def _note(self, instruction: Instruction) -> None:
        elf = self.listing.text.elf
        if not elf.is_fixed and not instruction.is_ip_rel_memory_operand:
            return
        named, operand = list[int](), memory_operand(instruction)
        if (address := fixed_address(instruction)) and operand:
            self._direct.append(MemoryAccess(address, instruction.ip, operand, address))
            if (slot := self.listing.text.slot_of(instruction)) is not None:
                named += self.listing.code_map.own_addresses(slot)
        elif operand or instruction.mnemonic == Mnemonic.LEA:
            named.append(instruction.memory_displacement)
        if elf.is_fixed and instruction.mnemonic not in (Mnemonic.CMP, Mnemonic.TEST):
            positions = range(instruction.op_count)
            wide = (p for p in positions if instruction.op_kind(p) in _WIDE_IMMEDIATES)
            named += map(instruction.immediate, wide)
        # A compiler may fold an index's offset into an array's address, which can then lie below
        # the program.
        self._origins += (Origin(a, instruction) for a in named if a >= elf.loads[0].vaddr // 2)

    def origins(self, extent: range) -> list[Origin]:
        first, last = (
            bisect_left(self._origins, bound, key=lambda origin: origin.address)
            for bound in (extent.start, extent.stop)
        )
        return self._origins[first:last]

    def follow(self, origin: Origin, limits: SearchLimits) -> PointerUses:
        """Returns what becomes of the address that this instruction holds."""
        instruction, value = origin.instruction, origin.address
        is_indexed = fixed_address(instruction) is None and value == instruction.memory_displacement
        if is_indexed and instruction.mnemonic != Mnemonic.LEA:
            return PointerUses({instruction.ip: None})
        if instruction.op0_kind != OpKind.REGISTER or instruction.code == Code.PUSH_RM64:
            is_branch = instruction.is_call_near_indirect or instruction.is_jmp_near_indirect
            return PointerUses(escapes=set() if is_branch else {instruction.ip})
        if (key := (instruction.ip, limits)) not in self._pointer_uses:
            is_exact = instruction.mnemonic in (Mnemonic.LEA, Mnemonic.MOV) and not is_indexed
            self._pointer_uses[key] = self.pointers.follow(
                instruction, value if is_exact else None, limits
            )
        return self._pointer_uses[key]

    def uses_of(self, extent: range, limits: SearchLimits) -> ExtentUses:
        """Returns the uses of pointers into `extent`, and the direct accesses that overlap it."""
        first, last = (
            bisect_left(self._direct, bound, key=lambda access: access.origin)
            for bound in (extent.start - WIDEST_OPERAND, extent.stop)
        )
        near = self._direct[first:last]
        extent_uses = ExtentUses([t for t in near if t.origin + t.operand.size > extent.start])
        for origin in self.origins(extent):
            uses = self.follow(origin, limits)
            may_be_an_end = origin.address not in uses.accesses.values()
            extent_uses.escapes += (
                Escape(origin.address, s, may_be_an_end) for s in sorted(uses.escapes)
            )
            for site, address in uses.accesses.items():
                if operand := memory_operand(self.listing.text.instruction_at(site)):
                    extent_uses.accesses.append(
                        MemoryAccess(address, site, operand, origin.address)
                    )
        return extent_uses

    def is_called(self, load: Instruction) -> bool:
        """Whether the word that this instruction loads is then called or jumped to."""
        if load.is_call_near_indirect or load.is_jmp_near_indirect:
            return True
        is_plain = load.code == Code.MOV_R64_RM64 and load.op0_register != Register.RSP
        return is_plain and self.pointers.follow(load, 0, LOCAL_SEARCH).is_called
