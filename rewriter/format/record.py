"""The base of every stored record."""

from ctypes import Array, LittleEndianStructure, c_uint8


class Record(LittleEndianStructure):
    """Every record is laid out so that it has no padding."""


def octets(content: bytes) -> "Array[c_uint8]":
    return (c_uint8 * len(content)).from_buffer_copy(content)
