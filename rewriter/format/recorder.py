"""The records that tell the recorder what to protect."""

from ctypes import c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from rewriter.format.constants import REDIRECT_SIZE
from rewriter.format.record import Record


class MemoryOp(IntEnum):
    """What a stub reports to the recorder."""

    NOTHING = 0
    LOAD = 1
    BEGIN_STORE = 2
    END_STORE = 3
    FORGET = 4


class Gates(Record):
    """The offsets of the runtime's entry points. All but the first are the recorder's.

    The runtime's build leaves this record where the preamble will be written.
    """

    _fields_ = (
        ("debugger_hook", c_uint32),
        ("hook", c_uint32),
        ("op_gates", c_uint32 * (len(MemoryOp) - 1)),  # one for each, from LOAD on
        ("site", c_uint32),  # the site of the recorder's own system calls
        ("frames", c_uint32),  # the runtime's .eh_frame
        ("frames_size", c_uint32),
    )


class Recording(Record):
    """Tells the recorder what to protect.

    Addresses in this record and in its parts count from the preamble, except those in a library.
    """

    _fields_ = (
        ("debug_slot", c_int64),  # the address of DT_DEBUG's value, or zero
        ("capacity", c_uint32),  # how many words of protected memory can be tracked
        ("held_hook", c_uint32),  # where the tracer sends a thread whose access log is unchecked
        ("variables", c_uint32),
        ("variable_count", c_uint32),
        ("accesses", c_uint32),
        ("access_count", c_uint32),
        ("libraries", c_uint32),
        ("library_count", c_uint32),
        ("slots", c_uint32),  # whole pages of addresses in those libraries
        ("slots_size", c_uint32),
        # The program uses the segment register behind which the recorder would hide its data.
        ("uses_spare_segment", c_uint32),
        ("reserved", c_uint32),
    )


class Variable(Record):
    """Protected memory whose content at the program's start counts as correctly stored."""

    _fields_ = (
        ("address", c_int64),
        ("size", c_uint64),
        ("points_to", c_int64),  # its target after the program has relocated itself, or zero
    )


class Access(Record):
    """Describes one recorded load or store. A stub passes it to the recorder with the address."""

    _fields_ = (
        ("first", c_int64),
        ("extent", c_uint64),  # only these bytes from `first` on count, or all if it is zero
        ("starts", c_uint64),  # how many addresses from `first` on keep the operand in the extent
        ("index", c_uint32),
        ("size", c_uint16),
        ("op", c_uint16),
        ("variable", c_uint32),  # a string
        ("place", c_uint32),  # a string
    )


class Library(Record):
    """A library whose code the runtime patches in memory."""

    _fields_ = (
        ("dynamic", c_uint64),  # the address of its PT_DYNAMIC, by which it is recognised
        ("code", c_uint64),
        ("code_size", c_uint64),
        ("redirects", c_uint32),
        ("redirect_count", c_uint32),
        ("slots", c_uint32),
        ("slot_count", c_uint32),
        ("path", c_uint32),  # a string
        ("is_required", c_uint32),
    )


class Redirect(Record):
    """A patch to a library's code, with the bytes that it expects to replace."""

    _fields_ = (
        ("address", c_uint64),
        ("size", c_uint32),
        ("stub", c_uint32),  # unless zero, a jump to this overwrites the start of `replacement`
        ("original", c_uint8 * REDIRECT_SIZE),
        ("replacement", c_uint8 * REDIRECT_SIZE),
    )
