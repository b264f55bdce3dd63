"""Fingerprints a secret, so that a table can recognise it without holding it.

Each fingerprint uses a new random key.
"""

import secrets
import struct
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from policygen.errors import AscError
from policygen.metapolicy.checks import Check
from rewriter.format import DIGEST_SIZE, KEY_SIZE

SAMPLE_SIZE = 16
_LARGEST_SECRET = 64 << 10
# A sample with fewer distinct bytes is likely to turn up in any program's memory.
_FEWEST_DISTINCT_BYTES = 4


@dataclass(frozen=True)
class Fingerprint:
    key: bytes
    digest: bytes
    hint: int  # a hash that is cheap enough for a clone to compute at every store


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
    """Returns the first of the most varied samples of the secret.

    The file's first bytes won't do, since they are often a header that is not secret.
    """
    content = _content(check)
    if not SAMPLE_SIZE <= len(content) <= _LARGEST_SECRET:
        raise AscError(
            f"{check.source}: {check.arguments[0]} is no secret of {SAMPLE_SIZE} bytes to 64 KiB",
            "name a file with just the secret, or a part of it",
        )
    # A program seldom keeps the trailing newline in memory.
    content = content[: max(len(content.rstrip(b"\r\n")), SAMPLE_SIZE)]
    samples = (content[at : at + SAMPLE_SIZE] for at in range(len(content) - SAMPLE_SIZE + 1))
    sample = max(samples, key=lambda each: len(set(each)))
    if len(set(sample)) < _FEWEST_DISTINCT_BYTES:
        raise AscError(
            f"{check.source}: {check.arguments[0]} is so uniform that it would raise false alarms",
            "name a file with the secret's own bytes",
        )
    return sample


def fingerprint_of(check: Check) -> Fingerprint:
    sample, key = distinctive_bytes(check), bytearray(secrets.token_bytes(KEY_SIZE))
    # The multipliers must be odd, since an even one would lose the top bit of its word.
    key[0] |= 1
    key[8] |= 1
    pairs = zip(struct.unpack("<2Q", sample), struct.unpack_from("<2Q", key), strict=True)
    hint = sum(word * weight for word, weight in pairs) % 2**64 >> 32
    digest = blake2b(sample, digest_size=DIGEST_SIZE, key=bytes(key)).digest()
    return Fingerprint(bytes(key), digest, hint)
