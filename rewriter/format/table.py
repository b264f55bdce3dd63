"""The records that every table has: its header, and the calls that each site may make."""

from ctypes import c_char, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from rewriter.format.constants import (
    DIGEST_SIZE,
    FAMILY_COUNT,
    KEY_SIZE,
    NUMBER_COUNT,
    SIGNATURE_SIZE,
    TAG_SIZE,
)
from rewriter.format.record import Record


class Seal(Record):
    """Starts the table, and covers all that follows it."""

    _fields_ = (("signature", c_uint8 * SIGNATURE_SIZE), ("tag", c_uint8 * TAG_SIZE))


class Header(Record):
    """Describes the table.

    It is followed by the objects, descriptors, rules, clauses, moves, spans, frames, checks and
    strings, in that order. A field that is called a string holds an offset into the strings.
    """

    _fields_ = (
        ("magic", c_char * 8),
        ("version", c_uint32),
        ("flags", c_uint32),
        ("object_count", c_uint32),
        ("descriptor_count", c_uint32),
        ("rule_count", c_uint32),
        ("strings_size", c_uint32),
        ("notes", c_uint32),  # a string: JSON for `asc show`, which no verifier reads
        ("allowance_count", c_uint32),
        ("move_count", c_uint32),
        ("span_count", c_uint32),
        ("frame_count", c_uint32),
        ("restricted", c_uint32),  # families whose calls need an allowance
        ("inspected", c_uint32),  # families whose paths and addresses the verifier must see
        ("landlocked", c_uint32),  # families that the runtime has Landlock restrict
        ("recording", c_uint32),  # the offset of `Recording` from the preamble, or zero
        ("check_count", c_uint32),
        ("worker_count", c_uint32),  # or zero, for one on each core
        ("worker_user", c_uint32),  # the workers' uid if root starts the program
        ("worker_group", c_uint32),
        ("key_box", c_uint32),  # a string: the encrypted page key and program digest, or zero
        ("restricted_at", c_uint32 * FAMILY_COUNT),  # strings: a file and line
        # Landlock takes a family that is both restricted and landlocked from some ABI on. For these
        # two, that depends on the kinds of sockets that the program can make.
        ("connect_abi", c_uint8),
        ("bind_abi", c_uint8),
        ("closed", c_uint16),  # families that the guard filter refuses, unless Landlock takes them
        ("children", c_uint32),  # the offset of `Children` in the strings, or zero
        ("public_key", c_uint8 * KEY_SIZE),  # tells a wrong key from damage; never trusted
        ("denied", c_uint8 * (NUMBER_COUNT // 8)),
        ("tracked", c_uint8 * (NUMBER_COUNT // 8)),  # the calls that may move a state
        # These calls wait until the access log has been checked.
        ("sensitive", c_uint8 * (NUMBER_COUNT // 8)),
    )


class ObjectKind(IntEnum):
    PROGRAM = 0
    VDSO = 1  # has no digest, and its descriptors apply to each of its sites
    STARTUP = 2  # mapped before the entry point
    LATE = 3  # may be loaded later; a changed file makes a start stale
    DETACHED = 4  # may be loaded later by a static program; checked only then


class Object(Record):
    """A program or a library that the policy covers."""

    _fields_ = (
        ("digest", c_uint8 * DIGEST_SIZE),
        ("code_shift", c_uint64),  # its code's file offset minus its address, modulo 2**64
        ("path", c_uint32),  # a string: the path by which the loader finds it
        ("real_path", c_uint32),  # a string: its path without symlinks, as /proc shows it
        ("kind", c_uint32),
        ("footprint", c_uint32),  # the offset of its `Footprint` in the strings, or zero
    )


class Descriptor(Record):
    """Allows one system call number at one site. Sorted by object, site and number."""

    _fields_ = (
        ("site", c_uint64),  # the address after the instruction, as the kernel reports it
        ("object", c_uint32),
        ("number", c_uint32),
        ("first_rule", c_uint32),
        ("rule_count", c_uint32),
        ("tag", c_uint8 * TAG_SIZE),
    )


class Rule(Record):
    """One value of one argument. Sorted by argument; rules on one argument are alternatives."""

    _fields_ = (("value", c_uint64), ("argument", c_uint32), ("bits", c_uint32))
