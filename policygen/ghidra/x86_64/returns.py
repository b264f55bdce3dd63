"""Decides whether a call's result is always what the callee's own code returns."""

from iced_x86 import Code, FlowControl, Instruction, Mnemonic, OpKind, Register

from policygen.arch.functions import Function
from policygen.arch.values import signed
from policygen.arch.x86_64.flow import Flow, is_call
from policygen.arch.x86_64.lift import RSP, register_number

_WORD = 8
_ADJUSTMENTS = {
    Code.SUB_RM64_IMM8: 1,
    Code.SUB_RM64_IMM32: 1,
    Code.ADD_RM64_IMM8: -1,
    Code.ADD_RM64_IMM32: -1,
}


def _depth_after(instruction: Instruction, depth: int) -> int | None:
    """Returns the stack depth below the return address after an instruction.

    Returns None if the instruction may read or replace the return address.
    """
    if instruction.code in _ADJUSTMENTS and instruction.op0_register == Register.RSP:
        return depth + _ADJUSTMENTS[instruction.code] * signed(instruction.immediate(1), _WORD)
    if instruction.mnemonic in (Mnemonic.LEAVE, Mnemonic.ENTER) or any(
        instruction.op_kind(index) == OpKind.REGISTER
        and register_number(instruction.op_register(index)) == RSP
        for index in range(instruction.op_count)
    ):
        return None
    if register_number(instruction.memory_base) == RSP and (
        instruction.memory_index != Register.NONE
        or signed(instruction.memory_displacement, _WORD) + _WORD > depth
    ):
        return None
    if instruction.flow_control == FlowControl.NEXT:
        return depth - int(instruction.stack_pointer_increment)
    return depth


def returns_plainly(function: Function, flow: Flow) -> bool:
    """Whether the function returns once, to its caller, with a balanced stack.

    setjmp doesn't, since it returns again with longjmp's value. Nor does code that switches stacks.
    """
    if function.entries != {function.start} or flow.hidden_entries or function.has_outside_targets:
        return False
    depths, pending = {function.start: 0}, [function.start]
    while pending:
        instruction = flow.instructions[pending.pop()]
        depth = _depth_after(instruction, depths[instruction.ip])
        if depth is None or depth < 0 or instruction.flow_control == FlowControl.INDIRECT_BRANCH:
            return False
        transfers = flow.transfers.get(instruction.ip, [])
        if transfers and transfers != [instruction.near_branch_target]:
            # Only a call that comes back may go through a stub. Nothing may fall off the end.
            if not (is_call(instruction) and instruction.next_ip in function):
                return False
        elif instruction.next_ip in transfers:
            return False
        leaves = instruction.flow_control == FlowControl.RETURN or (
            transfers and not is_call(instruction)
        )
        if leaves and depth:
            return False
        for successor in flow.successors[instruction.ip]:
            if successor not in depths:
                pending.append(successor)
            if depths.setdefault(successor, depth) != depth:
                return False
    return True
