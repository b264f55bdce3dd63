"""What a table keeps of a secret: enough to know it again, under a key that is new each time."""

import secrets
import struct
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from policygen.errors import AscError
from policygen.metapolicy.checks import Check
from rewriter.format import DIGEST_SIZE, KEY_SIZE

WINDOW_SIZE = 16
_LARGEST_SECRET = 64 << 10
# Fewer would be likely to turn up in any program's memory.
_FEWEST_DISTINCT_BYTES = 4


@dataclass(frozen=True)
class SecretPrint:
    key: bytes
    digest: bytes
    hint: int  # what a clone can compute at every store


def _content(check: Check) -> bytes:
    path = Path(check.arguments[0])
    try:
        if not path.is_file():
            raise AscError(
                f"{check.source}: {path} is no file",
                "put the secret there; each install and refresh reads it",
            )
        with path.open("rb") as stream:
            return stream.read(_LARGEST_SECRET + 1)
    except OSError as error:
        cause = f"{check.source}: can't read {path}: {error.strerror}"
        raise AscError(cause, "run asc as a user who may") from error


def distinctive_bytes(check: Check) -> bytes:
    """The first of the most varied, since a secret often starts with a header that is none."""
    content = _content(check)
    if not WINDOW_SIZE <= len(content) <= _LARGEST_SECRET:
        raise AscError(
            f"{check.source}: {check.arguments[0]} is no secret of {WINDOW_SIZE} bytes to 64 KiB",
            "name a file with just the secret, or a part of it",
        )
    # A program seldom keeps the end of the line.
    content = content[: max(len(content.rstrip(b"\r\n")), WINDOW_SIZE)]
    windows = (content[at : at + WINDOW_SIZE] for at in range(len(content) - WINDOW_SIZE + 1))
    window = max(windows, key=lambda each: len(set(each)))
    if len(set(window)) < _FEWEST_DISTINCT_BYTES:
        raise AscError(
            f"{check.source}: {check.arguments[0]} is so uniform that it would raise false alarms",
            "name a file with the secret's own bytes",
        )
    return window


def secret_print(check: Check) -> SecretPrint:
    window, key = distinctive_bytes(check), bytearray(secrets.token_bytes(KEY_SIZE))
    # An even weight would lose a bit of its word.
    key[0] |= 1
    key[8] |= 1
    pairs = zip(struct.unpack("<2Q", window), struct.unpack_from("<2Q", key), strict=True)
    hint = sum(word * weight for word, weight in pairs) % 2**64 >> 32
    digest = blake2b(window, digest_size=DIGEST_SIZE, key=bytes(key)).digest()
    return SecretPrint(bytes(key), digest, hint)
