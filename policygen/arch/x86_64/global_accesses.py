"""Every instruction that touches a global, or makes a pointer to one."""

from bisect import bisect_left
from typing import NamedTuple

from iced_x86 import Code, Instruction, Mnemonic, OpKind, Register

from policygen.arch.accesses import NEARBY, Escape, Limits, Touch, Traffic
from policygen.arch.x86_64.listing import Listing
from policygen.arch.x86_64.operands import fixed_address, memory_operand
from policygen.arch.x86_64.pointers import Pointers, Trail
from policygen.arch.x86_64.references import WIDEST_OPERAND

_WIDE_IMMEDIATES = (OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64, OpKind.IMMEDIATE64)


class Origin(NamedTuple):
    address: int
    instruction: Instruction


class Globals:
    def __init__(self, listing: Listing) -> None:
        self.listing, self.pointers = listing, Pointers(listing)
        self._trails: dict[tuple[int, Limits], Trail] = {}
        self._direct: list[Touch] = []
        self._origins: list[Origin] = []
        for instruction in listing.instructions():
            self._note(instruction)
        self._direct.sort(key=lambda touch: touch.origin)
        self._origins.sort(key=lambda origin: origin.address)

    def _note(self, instruction: Instruction) -> None:
        elf = self.listing.text.elf
        if not elf.is_fixed and not instruction.is_ip_rel_memory_operand:
            return
        named, operand = list[int](), memory_operand(instruction)
        if (address := fixed_address(instruction)) and operand:
            self._direct.append(Touch(address, instruction.ip, operand, address))
            if (slot := self.listing.text.slot_of(instruction)) is not None:
                named += self.listing.code_map.own_addresses(slot)
        elif operand or instruction.mnemonic == Mnemonic.LEA:
            named.append(instruction.memory_displacement)
        if elf.is_fixed and instruction.mnemonic not in (Mnemonic.CMP, Mnemonic.TEST):
            positions = range(instruction.op_count)
            wide = (p for p in positions if instruction.op_kind(p) in _WIDE_IMMEDIATES)
            named += map(instruction.immediate, wide)
        # An index's bias may put an array's address below the program.
        self._origins += (Origin(a, instruction) for a in named if a >= elf.loads[0].vaddr // 2)

    def origins(self, extent: range) -> list[Origin]:
        first, last = (
            bisect_left(self._origins, bound, key=lambda origin: origin.address)
            for bound in (extent.start, extent.stop)
        )
        return self._origins[first:last]

    def trail(self, origin: Origin, limits: Limits) -> Trail:
        instruction, value = origin.instruction, origin.address
        is_indexed = fixed_address(instruction) is None and value == instruction.memory_displacement
        if is_indexed and instruction.mnemonic != Mnemonic.LEA:
            return Trail({instruction.ip: None})
        if instruction.op0_kind != OpKind.REGISTER or instruction.code == Code.PUSH_RM64:
            is_branch = instruction.is_call_near_indirect or instruction.is_jmp_near_indirect
            return Trail(escapes=set() if is_branch else {instruction.ip})
        if (key := (instruction.ip, limits)) not in self._trails:
            is_exact = instruction.mnemonic in (Mnemonic.LEA, Mnemonic.MOV) and not is_indexed
            self._trails[key] = self.pointers.follow(
                instruction, value if is_exact else None, limits
            )
        return self._trails[key]

    def traffic(self, extent: range, limits: Limits) -> Traffic:
        """All that starts from an address in `extent`, and direct accesses that run into it."""
        first, last = (
            bisect_left(self._direct, bound, key=lambda touch: touch.origin)
            for bound in (extent.start - WIDEST_OPERAND, extent.stop)
        )
        near = self._direct[first:last]
        traffic = Traffic([t for t in near if t.origin + t.operand.size > extent.start])
        for origin in self.origins(extent):
            trail = self.trail(origin, limits)
            may_be_an_end = origin.address not in trail.accesses.values()
            traffic.escapes += (
                Escape(origin.address, s, may_be_an_end) for s in sorted(trail.escapes)
            )
            for site, address in trail.accesses.items():
                if operand := memory_operand(self.listing.text.instruction_at(site)):
                    traffic.touches.append(Touch(address, site, operand, origin.address))
        return traffic

    def is_called(self, load: Instruction) -> bool:
        """Whether the word that this instruction loads is then run."""
        if load.is_call_near_indirect or load.is_jmp_near_indirect:
            return True
        is_plain = load.code == Code.MOV_R64_RM64 and load.op0_register != Register.RSP
        return is_plain and self.pointers.follow(load, 0, NEARBY).is_called
