"""The records of the appended segment that lie outside the table."""

from ctypes import c_char, c_int64, c_uint8, c_uint32, c_uint64
from enum import IntEnum

from rewriter.format.constants import DIGEST_SIZE, STORE_PATH_SIZE, TAG_SIZE
from rewriter.format.record import Record


class Preamble(Record):
    """Starts the appended segment. Offsets count from here."""

    _fields_ = (
        ("magic", c_char * 8),
        ("version", c_uint32),
        ("table_offset", c_uint32),
        ("original_entry", c_int64),
        ("undo_offset", c_uint32),  # or zero, if the file is encrypted
        ("table_size", c_uint32),
        ("store", c_char * STORE_PATH_SIZE),
    )


class Undo(Record):
    """Describes the original file. Its `Patch` records follow it."""

    _fields_ = (("size", c_uint64), ("file_hash", c_uint8 * DIGEST_SIZE), ("patch_count", c_uint64))


class Patch(Record):
    """A range that hardening has overwritten. The original bytes follow this record."""

    _fields_ = (("offset", c_uint64), ("size", c_uint64))


class Encryption(Record):
    """Lies just before the table, after the encrypted undo record, the pieces and the runs."""

    _fields_ = (
        ("base", c_uint64),  # the preamble's address
        ("undo_size", c_uint32),
        ("piece_count", c_uint32),
        ("run_count", c_uint32),
        ("slot_count", c_uint32),  # for code pages that come and go, or zero if all stay
    )


class Piece(Record):
    """Bytes of one page that are encrypted in their place. Sorted by address."""

    _fields_ = (("address", c_uint64), ("size", c_uint64), ("tag", c_uint8 * TAG_SIZE))


class RunKind(IntEnum):
    """When a run's pages are decrypted, if the number of resident pages is limited."""

    DATA = 0  # always, since the kernel may read them
    CODE = 1  # from their first use until their eviction
    EARLY_CODE = 2  # also until admission, since a constructor's thread may be running there


class Run(Record):
    """Adjacent pages that hold pieces, and are remapped at the start. Sorted by address."""

    _fields_ = (
        ("address", c_uint64),
        ("size", c_uint64),
        ("is_executable", c_uint32),
        ("kind", c_uint32),
    )
