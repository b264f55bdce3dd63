"""Encrypts a program in place, and decrypts it as monitor/features/paging/ does."""

import secrets
from ctypes import sizeof
from dataclasses import dataclass, field

from nacl.bindings import (
    crypto_aead_chacha20poly1305_ietf_decrypt,
    crypto_aead_chacha20poly1305_ietf_encrypt,
    crypto_aead_chacha20poly1305_ietf_NPUBBYTES,
)

from policygen.elf.file import PAGE_SIZE, ElfFile
from policygen.policy.encryption import Encryption, Page
from rewriter import format as stored
from rewriter.format import KEY_SIZE, TAG_SIZE, Piece, Run, RunKind, octets

# The undo record is encrypted under this nonce, which is no piece's address.
_UNDO_POSITION = 2**64 - 1


@dataclass(frozen=True)
class PageKey:
    """The key for one file's pages.

    Each file has its own key, so a piece's address can serve as its nonce. That also binds the
    piece to its address.
    """

    secret: bytes = field(default_factory=lambda: secrets.token_bytes(KEY_SIZE), repr=False)

    @staticmethod
    def _nonce(position: int) -> bytes:
        return position.to_bytes(crypto_aead_chacha20poly1305_ietf_NPUBBYTES, "little")

    def encrypt(self, position: int, plain: bytes) -> bytes:
        """Returns the ciphertext, followed by its tag."""
        nonce = self._nonce(position)
        return crypto_aead_chacha20poly1305_ietf_encrypt(plain, None, nonce, self.secret)

    def decrypt(self, position: int, tagged: bytes) -> bytes:
        nonce = self._nonce(position)
        return crypto_aead_chacha20poly1305_ietf_decrypt(tagged, None, nonce, self.secret)


def _kind(page: Page) -> RunKind:
    if page.has_data:
        return RunKind.DATA
    return RunKind.EARLY_CODE if page.has_clear_code else RunKind.CODE


def _runs(encryption: Encryption) -> list[Run]:
    """Groups adjacent pages of one kind into runs."""
    runs: list[Run] = []
    for page in encryption.pages:
        last, wanted = runs[-1] if runs else None, (page.address, page.is_executable, _kind(page))
        if last and (last.address + last.size, last.is_executable, last.kind) == wanted:
            last.size += PAGE_SIZE
        else:
            runs.append(Run(page.address, PAGE_SIZE, page.is_executable, _kind(page)))
    return runs


def records_size(encryption: Encryption, undo: bytes) -> int:
    pieces = sum(len(page.pieces) for page in encryption.pages) * sizeof(Piece)
    runs = len(_runs(encryption)) * sizeof(Run)
    return len(undo) + TAG_SIZE + pieces + runs + sizeof(stored.Encryption)


def encrypted(draft: ElfFile, end: int, encryption: Encryption, undo: bytes, key: PageKey) -> bytes:
    """Encrypts a drafted file, and writes the records so that they stop at the file offset `end`.

    The draft must have left `records_size` bytes for them.
    """
    data, pieces = bytearray(draft.data), []
    for extent in (extent for page in encryption.pages for extent in page.pieces):
        offset, size = draft.offset_of(extent.start), len(extent)
        tagged = key.encrypt(extent.start, draft.read(extent.start, size))
        data[offset : offset + size] = tagged[:size]
        pieces.append(Piece(extent.start, size, octets(tagged[size:])))
    runs, hidden_undo = _runs(encryption), key.encrypt(_UNDO_POSITION, undo)
    slots = encryption.resident_pages and encryption.resident_pages - encryption.mixed_pages
    record = stored.Encryption(
        draft.loads[-1].vaddr, len(hidden_undo), len(pieces), len(runs), slots
    )
    records = b"".join([hidden_undo, *map(bytes, pieces), *map(bytes, runs), bytes(record)])
    data[end - len(records) : end] = records
    return bytes(data)


def decrypted(elf: ElfFile, end: int, key: PageKey) -> tuple[bytes, bytes]:
    """Returns the file and its undo record. Damage raises ValueError or CryptoError."""
    end -= sizeof(stored.Encryption)
    record = stored.Encryption.from_buffer_copy(elf.data, end)
    end -= record.run_count * sizeof(Run)
    data, start = bytearray(elf.data), end - record.piece_count * sizeof(Piece)
    for place in range(start, end, sizeof(Piece)):
        piece = Piece.from_buffer_copy(elf.data, place)
        plain = key.decrypt(piece.address, elf.read(piece.address, piece.size) + bytes(piece.tag))
        offset = elf.offset_of(piece.address)
        data[offset : offset + len(plain)] = plain
    return bytes(data), key.decrypt(_UNDO_POSITION, elf.data[start - record.undo_size : start])
