"""The table's records for deep rules and checks."""

from ctypes import c_int32, c_uint8, c_uint32, c_uint64
from enum import IntEnum, IntFlag

from rewriter.format.constants import DIGEST_SIZE, KEY_SIZE, NUMBER_COUNT
from rewriter.format.record import Record


class ClauseKind(IntEnum):
    ANYTHING = 0
    PATTERN = 1  # for the name that a path resolves to
    CONSTANT = 2  # for the path as the program spells it
    NETWORK = 3


# These flags of a clause are set only for Landlock rules.
CLAUSE_FLAG_EXPECTED = 1  # a start reports if its file is missing
CLAUSE_FLAG_LISTS = 2  # a directory that may be listed, without its files


class Clause(Record):
    """Matches paths or addresses, for some callers or for all.

    The allowances come first, and then one clause for each move.
    """

    _fields_ = (
        ("kind", c_uint32),
        ("families", c_uint32),
        ("access", c_uint32),
        ("text", c_uint32),  # a string: the pattern, or the constant escaped as one
        ("literal", c_uint32),  # a string: Landlock's file, or a pattern for a constant's name
        ("source", c_uint32),  # a string: a file and line
        ("first_span", c_uint32),
        ("span_count", c_uint32),  # zero for any caller
        ("host", c_uint8 * 16),  # IPv6, into which IPv4 is mapped
        ("prefix_bits", c_uint32),
        ("first_port", c_uint32),
        ("last_port", c_uint32),
        ("flags", c_uint32),
    )


class Move(Record):
    """A transition of a state machine."""

    _fields_ = (
        ("calls", c_uint8 * (NUMBER_COUNT // 8)),
        ("machine", c_uint32),
        ("from_states", c_uint32),  # bit n stands for state n; a machine starts in state 0
        ("to_state", c_uint32),
        ("limit", c_uint32),  # how often a process may take the move, or zero for no limit
        ("closes", c_uint32),  # its clause matches the path that a closed file was opened with
        ("state_names", c_uint32),  # a string: the machine's state names, one on each line
    )


class Span(Record):
    """A range of return addresses in the program, both ends included."""

    _fields_ = (("first", c_uint64), ("last", c_uint64))


class Frame(Record):
    """Says how to unwind from a range of return addresses. Sorted by object and address.

    The program itself has frames only for wrappers, which forward a value that they were given.
    """

    _fields_ = (
        ("first", c_uint64),
        ("last", c_uint64),
        ("object", c_uint32),
        ("uses_frame_pointer", c_uint32),  # else `size` counts from the stack pointer
        ("size", c_int32),  # the distance to the caller's stack pointer
        # Its offset from the caller's stack pointer, or zero if the register still holds it.
        ("saved_frame_pointer", c_int32),
    )


class Occasion(IntFlag):
    """When a check runs."""

    OPEN = 1
    CLOSE = 2
    STORE = 4  # the secret check
    BRANCH = 8  # the taint check


class Check(Record):
    """One entry of `checks`. A list is stored as consecutive strings, ended by an empty one."""

    _fields_ = (
        ("command", c_uint32),  # a list; a first word without a slash is a file in the store
        ("patterns", c_uint32),  # a list
        ("resource", c_uint32),  # a string: a file to open for the command, or nothing
        ("source", c_uint32),  # a string: a file and line
        ("occasions", c_uint32),
        ("timeout", c_uint32),  # in seconds
        ("epoch", c_uint32),  # in milliseconds
        # A quick hash of the secret: the upper half of the sum of its two 64-bit words, each
        # multiplied by the corresponding word of the key.
        ("hint", c_uint32),
        ("key", c_uint8 * KEY_SIZE),
        ("digest", c_uint8 * DIGEST_SIZE),  # of the secret, under that key
    )
