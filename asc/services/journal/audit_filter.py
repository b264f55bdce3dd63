"""A socket filter that keeps the host's other audit records from waking the collector.

It stays on the socket while systemd holds that, so it also works while no collector runs.
"""

import ctypes
import socket
import struct

from asc.store.audit.records import RecordType

_SO_ATTACH_FILTER = 26
_LOAD_WORD, _LOAD_HALF_WORD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x28, 0x15, 0x06
_TYPE_OFFSET, _TEXT_OFFSET = 4, 16
# The serial number and the call's number vary in length, and move the end of `success=no`.
_FAILURE = b"=no "
_SHORTEST_START = len("audit(1700000000.000:1): arch=c000003e syscall=0 success")
_MOST_FURTHER_DIGITS = 12


def _instruction(code: int, operand: int, otherwise_skip: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, otherwise_skip, operand)


def _accept_if(value: int) -> bytes:
    return _instruction(_JUMP_IF_EQUAL, value, otherwise_skip=1) + _instruction(_RETURN, 1 << 31)


def _program() -> bytes:
    """Accepts the records of denials, and those of calls that have failed.

    A filter loads numbers in network order, but the record's type is in the host's.
    """
    code = _instruction(_LOAD_HALF_WORD, _TYPE_OFFSET)
    for kind in RecordType:
        if kind != RecordType.SYSCALL:
            code += _accept_if(socket.htons(kind))
    for digits in range(_MOST_FURTHER_DIGITS + 1):
        code += _instruction(_LOAD_WORD, _TEXT_OFFSET + _SHORTEST_START + digits)
        code += _accept_if(int.from_bytes(_FAILURE))
    return code + _instruction(_RETURN, 0)


def attach_filter(channel: socket.socket) -> None:
    code = _program()
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    channel.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
