"""Follows one call's result into the next call. The data flow analysis treats it as unknown."""

from iced_x86 import Mnemonic, OpKind, Register, RegisterExt

from policygen.arch.x86_64.flow import is_call
from policygen.arch.x86_64.listing import Body
from policygen.arch.x86_64.operands import INFO, WRITES


def source_of_first_argument(body: Body, call: int) -> int | None:
    """Returns the call whose result is in rdi at `call`, if no branch lies between the two."""
    address, register = call, Register.RDI
    while before := body.sole_predecessor(address):
        used = INFO.info(before).used_registers()
        if any(
            RegisterExt.full_register(u.register) == register and u.access in WRITES for u in used
        ):
            is_copy = before.mnemonic == Mnemonic.MOV and before.op1_kind == OpKind.REGISTER
            if not is_copy or before.op0_register != register:
                return None
            register = before.op1_register
        address = before.ip

    ways = body.predecessors.get(address, [])
    last = body.flow.instructions.get(ways[0]) if len(ways) == 1 else None
    return last.ip if last and is_call(last) and register == Register.RAX else None
