"""Writes one object's stubs: its moved instructions, with calls of the recorder around them."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from capstone import CS_GRP_CALL, CS_GRP_JUMP, CS_GRP_RET, x86

from policygen.arch.detours import Detour, Hook, Timing
from policygen.policy.protection import Patches, Use
from policygen.syscalls.table import SYSCALL_SIZE
from rewriter.format import MemoryOp
from rewriter.recorder.stubs import Recorder, Slots
from rewriter.recorder.x86_64.assembly import (
    RIP_RELATIVE,
    Assembly,
    AssemblyError,
    assemble,
    decode,
    signed,
    text_of,
)

RED_ZONE = 128
_WORD = 8
# Pushing these in order builds a struct asc_call: the number, then the arguments from the last to
# the first.
_SYSTEM_CALL = ("rax", "r9", "r8", "r10", "rdx", "rsi", "rdi")
_NO_CALL = ("-1",) * len(_SYSTEM_CALL)


def _memory(instruction: Any) -> Any:
    return next((o.mem for o in instruction.operands if o.type == x86.X86_OP_MEM), None)


def _direct_target(instruction: Any) -> int | None:
    is_branch = instruction.group(CS_GRP_JUMP) or instruction.group(CS_GRP_CALL)
    is_direct = is_branch and instruction.operands[0].type == x86.X86_OP_IMM
    return int(instruction.operands[0].imm) if is_direct else None


def _fixed_target(instruction: Any) -> int | None:
    """Returns the address of a rip-relative memory operand, or None if there is none."""
    memory = _memory(instruction)
    if memory is not None and memory.base == x86.X86_REG_RIP:
        return int(instruction.address + instruction.size + memory.disp)
    return None


def _falls_through(instruction: Any) -> bool:
    ends = instruction.group(CS_GRP_RET) or instruction.group(CS_GRP_CALL)
    return not ends and instruction.id != x86.X86_INS_JMP


def _uses_stack_pointer(instruction: Any) -> bool:
    read, written = instruction.regs_access()
    return not {x86.X86_REG_RSP, x86.X86_REG_ESP}.isdisjoint((*read, *written))


def can_be_called(detour: Detour) -> bool:
    """Whether a detour can be entered by a call instead of a jump.

    That is done if the detour ends in a call, so that the processor predicts the callee's return.
    """
    *others, last = decode(detour.code, detour.address)
    return bool(last.group(CS_GRP_CALL)) and not any(map(_uses_stack_pointer, others))


class Stubs:
    def __init__(
        self, code: Assembly, patches: Patches, recorder: Recorder, slots: Slots | None = None
    ) -> None:
        self._code, self._recorder, self._slots = code, recorder, slots
        self._uses: dict[int, list[Use]] = defaultdict(list)
        for use in patches.uses:
            self._uses[use.site].append(use)
        self._on_arrival = {h.address: h for h in patches.hooks if h.timing == Timing.AT_CALL}
        self._before: dict[int, list[Hook]] = defaultdict(list)
        for hook in patches.hooks:
            if hook.timing != Timing.AT_CALL:
                self._before[hook.address].append(hook)
        self._taken_branches: list[tuple[int, int]] = []  # (end of the branch, its target)

    def write(self, detour: Detour, is_called: bool = False) -> int:
        """Writes the stub for a detour, and returns the stub's address."""
        code, start = self._code, self._code.here
        code.origin, code.depth = detour.address, _WORD * is_called
        if is_called:
            code.move_stack(-_WORD)
        for instruction in decode(detour.code, detour.address):
            code.origin, code.depth = instruction.address, 0
            for hook in self._before[instruction.address]:
                self._hook_before(hook, instruction)
            self._record_around(instruction, self._uses[instruction.address])
        if _falls_through(instruction):
            self._leave_for(detour.address + len(detour.code))
        while self._taken_branches:
            end, target = self._taken_branches.pop()
            code.aim(end, code.here)
            self._leave_for(target)
        return start

    def write_held_hook(self) -> int:
        """Writes the hook that the tracer sends a held thread to, and returns its address.

        It serves every site: the tracer leaves the system call instruction's address in rcx.
        """
        code, start = self._code, self._code.here
        code.origin, code.depth = None, 0
        self._call_hook(_SYSTEM_CALL, lambda: code.emit(f"lea rdi, [rcx + {SYSCALL_SIZE}]"))
        code.emit("jmp rcx")
        return start

    def _load_address(self, register: str, address: int) -> None:
        if self._slots:
            self._code.emit(f"mov {register}, qword ptr {RIP_RELATIVE}", self._slots.of(address))
        else:
            self._code.emit(f"lea {register}, {RIP_RELATIVE}", address)

    def _jump(self, address: int) -> None:
        if self._slots:
            self._code.emit(f"jmp qword ptr {RIP_RELATIVE}", self._slots.of(address))
        else:
            self._code.branch("jmp", address)

    def _leave_for(self, address: int) -> None:
        """Jumps back to the original code, by way of the hook if a hooked system call is there."""
        self._code.origin, self._code.depth = address, 0
        if hook := self._on_arrival.get(address):
            self._call_hook(_SYSTEM_CALL, lambda: self._load_address("rdi", hook.site))
        self._jump(address)

    def _call_hook(self, operands: tuple[str | int, ...], load_site: Callable[[], None]) -> None:
        """Pushes a struct asc_call, and passes it to the recorder's hook.

        An integer among the `operands` is an offset into the original code's stack.
        """
        code = self._code
        code.move_stack(RED_ZONE)
        code.push("rdi", "rsi")
        for operand in operands:
            if isinstance(operand, int):
                code.push(f"qword ptr [rsp + {code.depth + operand}]")
            else:
                code.push(operand)
        load_site()
        code.push("rdi")
        code.emit("mov rdi, rsp")
        code.branch("call", self._recorder.hook)
        code.move_stack(-_WORD * (len(operands) + 1))
        code.pop("rsi", "rdi")
        code.move_stack(-RED_ZONE)

    def _hook_before(self, hook: Hook, instruction: Any) -> None:
        operands: tuple[str | int, ...] = _NO_CALL
        if hook.timing == Timing.AT_CALLER:
            # glibc and musl both pass a flag, the number and six arguments to their cancellable
            # system call routine. At a jump, a return address lies above the stack pointer, before
            # the last two.
            fifth = 0 if instruction.group(CS_GRP_CALL) else _WORD
            operands = ("rsi", fifth + _WORD, fifth, "r9", "r8", "rcx", "rdx")
        self._call_hook(operands, lambda: self._load_address("rdi", hook.site))

    def _with_operand(self, template: str, instruction: Any) -> None:
        """Emits `template` with the instruction's memory operand in place of its braces."""
        memory, name = _memory(instruction), instruction.reg_name
        if (target := _fixed_target(instruction)) is not None or not (memory.base or memory.index):
            self._code.emit(
                template.format(RIP_RELATIVE), memory.disp if target is None else target
            )
            return
        parts = [name(memory.base)] if memory.base else []
        parts += [f"{name(memory.index)}*{memory.scale}"] if memory.index else []
        shift = self._code.depth if memory.base == x86.X86_REG_RSP else 0
        self._code.emit(template.format(f"[{' + '.join(parts)} {signed(memory.disp + shift)}]"))

    def _record(self, instruction: Any, use: Use, op: MemoryOp, keeps: bool = False) -> None:
        """Reports an access to the recorder.

        With `keeps`, the stack pointer stays lowered, and the value that was read is on top of the
        stack.
        """
        code = self._code
        code.move_stack(RED_ZONE + _WORD)
        code.push("rdi", "rsi")
        self._with_operand("lea rdi, {}", instruction)
        code.emit(f"lea rsi, {RIP_RELATIVE}", self._recorder.access_for(use, op))
        code.branch("call", self._recorder.op_gates[op])
        if keeps:
            code.emit(f"mov qword ptr [rsp + {2 * _WORD}], rdi")
        code.pop("rsi", "rdi")
        if not keeps:
            code.move_stack(-RED_ZONE - _WORD)

    def _record_around(self, instruction: Any, uses: list[Use]) -> None:
        if len(uses) == 1 and self._load_recorded_value(instruction, uses[0]):
            return
        for use in uses:
            before = {
                MemoryOp.LOAD: use.loads,
                MemoryOp.BEGIN_STORE: use.stores,
                MemoryOp.FORGET: use.forgets,
            }
            for op, is_needed in before.items():
                if is_needed:
                    self._record(instruction, use, op)
        self._relocate(instruction)
        for use in uses:
            if use.stores:
                self._code.origin = instruction.address + instruction.size
                self._record(instruction, use, MemoryOp.END_STORE)

    def _load_recorded_value(self, instruction: Any, use: Use) -> bool:
        """Makes a load use the very value that the recorder read, and returns whether it could.

        A second read would let another thread slip in a value that is never checked.
        """
        code = self._code
        if use.stores or not use.loads or use.size > _WORD:
            return False
        calls = instruction.group(CS_GRP_CALL)
        if calls or (instruction.id == x86.X86_INS_JMP and not use.needs_red_zone):
            self._record(instruction, use, MemoryOp.LOAD, keeps=True)
            # The target goes into the red zone, where no signal frame can land. The operand's
            # address counts from the stack pointer after the pop.
            code.emit(f"pop qword ptr [rsp + {RED_ZONE - 2 * _WORD}]", pushes=-_WORD)
            code.move_stack(-RED_ZONE)
            if calls:
                self._push_return_address(instruction)
            code.emit(f"jmp qword ptr [rsp - {2 * _WORD - code.depth}]")
            return True
        if instruction.group(CS_GRP_JUMP) or _uses_stack_pointer(instruction):
            return False
        from_stack = re.sub(r"(?:[c-e]s:|ss:)?\[.*]", "[rsp]", text_of(instruction))
        with contextlib.suppress(AssemblyError):
            assemble(from_stack)
            self._record(instruction, use, MemoryOp.LOAD, keeps=True)
            code.emit(from_stack)
            code.move_stack(-RED_ZONE - _WORD)
            return True
        return False

    def _push_return_address(self, call: Any) -> None:
        """Pushes the original call's return address, which unwinders and caller rules expect.

        The word below it is left alone, since it may hold the call's target.
        """
        code = self._code
        code.move_stack(3 * _WORD)
        code.emit("mov qword ptr [rsp], rax")
        self._load_address("rax", call.address + call.size)
        code.emit(f"mov qword ptr [rsp + {2 * _WORD}], rax")
        code.pop("rax")
        code.move_stack(-_WORD)

    def _relocate_call(self, call: Any, target: int | None) -> None:
        code, memory = self._code, _memory(call)
        if target is not None:
            self._push_return_address(call)
            self._jump(target)
            return
        # The target is read first, since it may lie where the return address will.
        if memory is None:
            code.push(call.op_str)
        else:
            self._with_operand("push qword ptr {}", call)
            code.depth += _WORD
        code.emit(f"pop qword ptr [rsp - {2 * _WORD}]", pushes=-_WORD)
        self._push_return_address(call)
        code.emit(f"jmp qword ptr [rsp - {_WORD}]")

    def _relocate(self, instruction: Any) -> None:
        """Emits a moved instruction so that it has the same effect at its new address."""
        code, target, data = self._code, _direct_target(instruction), _fixed_target(instruction)
        if instruction.group(CS_GRP_CALL):
            self._relocate_call(instruction, target)
        elif target is not None and instruction.id == x86.X86_INS_JMP:
            self._leave_for(target)
        elif target is not None:
            is_plain = not self._slots and target not in self._on_arrival
            code.branch(instruction.insn_name(), target if is_plain else code.here)
            if not is_plain:
                self._taken_branches.append((code.here, target))
        elif data is not None and self._slots:
            self._load_address(instruction.reg_name(instruction.operands[0].reg), data)
        else:
            field = code.here + instruction.disp_offset
            code.copy(bytes(instruction.bytes))
            if data is not None:
                code.aim(code.here, data, field)
