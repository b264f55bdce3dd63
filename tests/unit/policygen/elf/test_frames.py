"""Function bounds come from .eh_frame, as far as it is intact."""

import struct

from policygen.elf.frames import frames_in

ADDRESS = 0x5000
# Version 1, augmentation "zR", and addresses as 32-bit offsets from their own position.
CIE = struct.pack("<II", 16, 0) + b"\x01zR\0\x01\x78\x10\x01\x1b\0\0\0"


def eh_frame(*functions):
    data = CIE
    for start, size in functions:
        offset = start - (ADDRESS + len(data) + 8)
        data += struct.pack("<IIiI4x", 16, len(data) + 4, offset, size)
    return data


def bounds(data):
    return [(frame.start, frame.end) for frame in frames_in(data, ADDRESS)]


def test_addresses_are_relative_to_their_entry():
    assert bounds(eh_frame((0x1000, 16), (0x9000, 32))) == [(0x1000, 0x1010), (0x9000, 0x9020)]


def test_damage_keeps_the_frames_before_it():
    data = eh_frame((0x1000, 16), (0x2000, 16))
    assert bounds(data[:-10]) == [(0x1000, 0x1010)]
    without_cie = data[:-16] + struct.pack("<I", 7) + data[-12:]
    assert bounds(without_cie) == [(0x1000, 0x1010)]
