"""Reads a hardened file back. Nothing here is authenticated: that is the verifier's job."""

import json
import os
from collections.abc import Callable, Iterable
from ctypes import sizeof
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey

from policygen.elf.file import ElfFile
from policygen.errors import AscError
from policygen.landlock_abi import Abi
from policygen.metapolicy.landlock import METADATA
from policygen.plugins.queries import PluginSearch
from policygen.policy import Grant, ObjectPolicy, Policy, Role, Route
from policygen.policy.children import Children
from policygen.policy.detours import Footprint
from policygen.policy.encryption import Encryption
from policygen.policy.plugins import LoadChecks, Plugin
from policygen.policy.protection import Covered, Protection
from policygen.policy.recipe import Recipe
from policygen.policy.rules import RuleNote, RuleSet
from policygen.syscalls.operations import Family
from policygen.syscalls.table import Constraint
from rewriter import format as stored
from rewriter.encryption import PageKey, decrypted
from rewriter.format import (
    Descriptor,
    Flag,
    Header,
    Object,
    ObjectKind,
    Patch,
    Preamble,
    Rule,
    Seal,
    Undo,
)
from rewriter.keys import file_hash
from rewriter.recipients import open_box
from rewriter.table.call_chains import unpack_chains
from rewriter.table.checks import checks_from_notes
from rewriter.table.footprints import unpack_footprint
from rewriter.table.load_checks import unpack_load_checks
from rewriter.table.seal import table_name

_Record = TypeVar("_Record", bound=stored.Record)
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def is_hardened(elf: ElfFile) -> bool:
    return elf.data.startswith(stored.PREAMBLE_MAGIC, elf.loads[-1].offset)


def own_table(elf: ElfFile) -> bytes:
    """Returns the table in the file itself, which a later seal in the store may have replaced."""
    content = elf.read(elf.loads[-1].vaddr, elf.loads[-1].filesz)
    return content[Preamble.from_buffer_copy(content).table_offset :]


@dataclass(frozen=True)
class Hardened:
    """A hardened file. `policy` comes from the table in force, which `seal_place` locates."""

    elf: ElfFile
    preamble: Preamble
    own_table: bytes
    own_recipe: Recipe
    policy: Policy
    audit: bool
    seal_place: Literal["file", "store", "none"]

    @cached_property
    def name(self) -> str:
        """The name under which the store keeps a later seal for this file."""
        return table_name(self.own_table)

    @property
    def store(self) -> Path:
        return Path(os.fsdecode(self.preamble.store))

    @property
    def elf_in_place(self) -> ElfFile:
        """The file under the path that $ORIGIN refers to. A service copy is mounted there."""
        mounted_at = self.own_recipe.service_program
        return ElfFile(Path(mounted_at), self.elf.data) if mounted_at else self.elf

    @property
    def key_box(self) -> bytes:
        table = _TableReader(self.own_table)
        return bytes.fromhex(table.string(table.header.key_box).decode())

    @property
    def runtime_has_detours(self) -> bool:
        """Whether the file's runtime is new enough to install detours."""
        return _TableReader(self.own_table).has_note("detour_obstacles")

    @property
    def runtime_has_detours_beside_rules(self) -> bool:
        """An older runtime would use a table's detours even if nobody enforced its rules."""
        return _TableReader(self.own_table).has_note("detours_beside_rules")

    @property
    def runtime_has_load_checks(self) -> bool:
        """Whether the file's runtime is new enough to check a library when it is loaded."""
        return _TableReader(self.own_table).has_note("checks_loads")

    @property
    def runtime_bounds_children(self) -> bool:
        """Whether the file's runtime is new enough to put `children` into a zone's filter."""
        return _TableReader(self.own_table).has_note("children")

    @property
    def runtime_has_full_landlock(self) -> bool:
        """Whether the file's runtime knows ports and signals, and reads them from a later seal."""
        return _TableReader(self.own_table).has_note("own_signals")

    @property
    def starts_in_runtime(self) -> bool:
        """Whether the kernel starts the runtime before the loader, as a zone requires."""
        return self.elf.segment(stored.PT_HIDDEN_INTERP) is not None

    @property
    def is_encrypted(self) -> bool:
        return not self.preamble.undo_offset

    def _plain(self, identities: Iterable[PrivateKey]) -> tuple[bytes, bytes]:
        """Returns the file's decrypted content, and the bytes that start with its undo record."""
        segment = self.elf.loads[-1].offset
        if not self.is_encrypted:
            return self.elf.data, self.elf.data[segment + self.preamble.undo_offset :]
        if not (contents := open_box(self.key_box, identities)):
            raise AscError(
                f"{self.elf.path} is encrypted for a key that this user doesn't have",
                "run this as the owner of the store that it was encrypted for, on its host",
            )
        key = PageKey(contents[: stored.KEY_SIZE])
        return decrypted(self.elf, segment + self.preamble.table_offset, key)

    def original_hash(self, identities: Iterable[PrivateKey] = ()) -> bytes:
        """Returns the original file's hash, which survives `strip`.

        An encrypted file needs one of `identities`.
        """
        try:
            return bytes(Undo.from_buffer_copy(self._plain(identities)[1]).file_hash)
        except (CryptoError, ValueError, OverflowError) as error:
            raise _damaged(self.elf) from error

    def original(self, identities: Iterable[PrivateKey] = ()) -> bytes:
        """Restores the file that was hardened. An encrypted one needs one of `identities`."""
        try:
            data, records = self._plain(identities)
            undo = Undo.from_buffer_copy(records)
            restored, position = bytearray(data[: undo.size]), sizeof(undo)
            for _ in range(undo.patch_count):
                patch = Patch.from_buffer_copy(records, position)
                start = position + sizeof(patch)
                position = start + patch.size
                restored[patch.offset : patch.offset + patch.size] = records[start:position]
        except CryptoError as error:
            raise AscError(
                f"{self.elf.path} has been altered since it was encrypted",
                "install the original from its package",
            ) from error
        except (ValueError, OverflowError) as error:
            raise _damaged(self.elf) from error
        if file_hash(bytes(restored)) != bytes(undo.file_hash):
            raise AscError(
                f"{self.elf.path} has changed since it was hardened, perhaps through `strip`, so "
                f"its original can't be restored exactly",
                "install the original from its package",
            )
        return bytes(restored)


def _damaged(elf: ElfFile) -> AscError:
    return AscError(f"the policy in {elf.path} is damaged", "harden the original program again")


def _protection(notes: dict[str, Any]) -> Protection:
    def number(value: Any) -> int | None:
        return None if value is None else int(value)

    variables = (
        Covered(str(name), number(address), number(size), int(loads), int(stores))
        for name, address, size, loads, stores in notes["variables"]
    )
    left_out = {str(reason): int(count) for reason, count in notes["left_out"].items()}
    return Protection(
        tuple(variables), left_out, int(notes["hook_count"]), bool(notes["holds_calls"])
    )


def _encryption(notes: list[Any]) -> Encryption:
    limit, code, mixed, data = map(int, notes[:4])
    clear_code, clear_data = (tuple((int(a), int(b)) for a, b in extents) for extents in notes[4:6])
    return Encryption(limit, code, mixed, data, clear_code, clear_data)


def _numbers_in(bitmap: bytes) -> list[int]:
    bits = int.from_bytes(bitmap, "little")
    return [number for number in range(stored.NUMBER_COUNT) if bits >> number & 1]


class _TableReader:
    """Parses a table. Damage raises one of the exceptions in `_DAMAGE`."""

    def __init__(self, table: bytes) -> None:
        self._table, self._position = table, sizeof(Seal)
        (self.header,) = self._take(Header, 1)
        self.objects = self._take(Object, self.header.object_count)
        self.descriptors = self._take(Descriptor, self.header.descriptor_count)
        self.rules = self._take(Rule, self.header.rule_count)
        self._position = len(table) - self.header.strings_size

    def _take(self, kind: type[_Record], count: int) -> list[_Record]:
        start, self._position = self._position, self._position + count * sizeof(kind)
        offsets = range(start, self._position, sizeof(kind))
        return [kind.from_buffer_copy(self._table, offset) for offset in offsets]

    def string(self, offset: int) -> bytes:
        start = self._position + offset
        return self._table[start : self._table.index(b"\0", start)]

    def _footprint(self, offset: int) -> Footprint | None:
        return unpack_footprint(self._table, self._position + offset) if offset else None

    def _load_checks(self) -> LoadChecks | None:
        if not self.header.flags & Flag.LOAD_CHECKS:
            return None
        return unpack_load_checks(self._table, self._position + stored.LOAD_CHECKS_OFFSET)

    def grant(
        self, descriptor: Descriptor, functions: dict[str, str], routes: tuple[Route, ...]
    ) -> Grant:
        values: dict[tuple[int, int], list[int]] = {}
        for rule in self.rules[descriptor.first_rule :][: descriptor.rule_count]:
            values.setdefault((rule.argument, rule.bits), []).append(rule.value)
        return Grant(
            descriptor.site,
            None if descriptor.number == stored.ANY_NUMBER else descriptor.number,
            tuple(Constraint(*argument, tuple(choices)) for argument, choices in values.items()),
            str(functions.get(str(descriptor.site), "")),
            routes,
        )

    @cached_property
    def _notes(self) -> Any:
        return json.loads(self.string(self.header.notes))

    def has_note(self, key: str) -> bool:
        return key in self._notes

    def recipe(self) -> Recipe:
        return Recipe().overridden(self._notes["recipe"])

    def _rules(self) -> RuleSet:
        header, notes = self.header, self._notes
        sources = {
            family: os.fsdecode(self.string(source))
            for family, source in zip(Family, header.restricted_at, strict=True)
            if source
        }
        # An older asc listed the metadata calls too, although Landlock never saw them.
        landlocked = Family(header.landlocked & ~stored.SIGNALS) & ~METADATA
        abis = {
            Family.TRUNCATE: Abi.TRUNCATE,
            Family.CONNECT: header.connect_abi,
            Family.BIND: header.bind_abi,
        }
        return RuleSet(
            restricted={f: sources.get(f, "") for f in Family if f & header.restricted},
            inspected=Family(header.inspected),
            landlocked=landlocked,
            first_abis={f: abi for f, abi in abis.items() if f & landlocked & header.restricted},
            closed=Family(header.closed),
            sources=sources,
            own_signals=str(notes.get("own_signals", "")),
            tracked=frozenset(_numbers_in(bytes(header.tracked))),
            notes=tuple(RuleNote(*map(str, fields)) for fields in notes["rules"]),
            caller_names=dict(notes["callers"]),
        )

    def policy(self) -> Policy:
        notes, flags = self._notes, self.header.flags
        grants: list[list[Grant]] = [[] for _ in self.objects]
        links, routes = unpack_chains(notes["chains"])
        for descriptor, own_routes in zip(self.descriptors, routes, strict=True):
            functions = notes["functions"][descriptor.object]
            grants[descriptor.object].append(self.grant(descriptor, functions, own_routes))
        objects = (
            ObjectPolicy(
                Path(os.fsdecode(self.string(record.path))),
                Role[ObjectKind(record.kind).name],
                bytes(record.digest),
                (record.code_shift + 2**63) % 2**64 - 2**63,
                tuple(own),
                footprint=self._footprint(record.footprint),
            )
            for record, own in zip(self.objects, grants, strict=True)
        )
        denied = _numbers_in(bytes(self.header.denied))
        return Policy(
            objects=tuple(objects),
            denied={number: str(notes["denied"][str(number)]) for number in denied},
            kills_denied=bool(flags & Flag.KILL_DENIED),
            allows_plugins=bool(flags & Flag.PLUGINS),
            plugins=tuple(Plugin(*map(str, fields)) for fields in notes.get("plugins", ())),
            open_cause=str(notes.get("open_cause", "")),
            keeps_sigsys=bool(flags & Flag.KEEP_SIGSYS),
            tracer_reasons=tuple(map(str, notes["tracer"])),
            kernel_obstacles=tuple(map(str, notes["kernel_obstacles"])),
            tracer_reasons_beside_kernel=tuple(map(str, notes["tracer_beside_kernel"])),
            has_detours=bool(flags & Flag.DETOURS),
            detour_obstacles=tuple(map(str, notes.get("detour_obstacles", ()))),
            has_zone=bool(flags & Flag.ZONE),
            children=(bound := notes.get("children")) and Children.from_json(bound),
            load_checks=self._load_checks(),
            checks_upgrades=bool(flags & Flag.CHECKS_UPGRADES),
            starts_with_writable_code=bool(notes["writable_code"]),
            warnings=tuple(map(str, notes["warnings"])),
            links=links,
            numbers_when_stale=bool(flags & Flag.NUMBERS_WHEN_STALE),
            frequent_by_number=bool(flags & Flag.FREQUENT_BY_NUMBER),
            allows_io_uring=bool(flags & Flag.IO_URING),
            redirects_execs=bool(flags & Flag.REDIRECTS),
            recipe=self.recipe(),
            surroundings=str(notes["surroundings"]),
            plugin_search=(search := notes.get("plugin_search")) and PluginSearch.from_json(search),
            protection=notes["protection"] and _protection(notes["protection"]),
            encryption=_encryption(found) if (found := notes.get("encryption")) else None,
            checks=notes["checks"] and checks_from_notes(notes["checks"]),
            rules=self._rules(),
        )


def policy_in(table: bytes) -> Policy | None:
    """Returns the policy that a table holds, or None if the table is damaged."""
    try:
        return _TableReader(table).policy()
    except _DAMAGE:
        return None


def parse_hardened(elf: ElfFile, find_seal: Callable[[Path, str], bytes | None]) -> Hardened:
    """Parses a hardened file.

    `find_seal` gets the file's store and the name of its table, and returns a later table or None.
    """
    path = elf.path
    if not is_hardened(elf):
        raise AscError(f"{path} is not hardened", "run asc-install on it, and name the result")
    segment = elf.loads[-1]
    content = elf.read(segment.vaddr, segment.filesz)
    try:
        preamble = Preamble.from_buffer_copy(content)
        if preamble.version != stored.FORMAT_VERSION:
            raise AscError(
                f"{path} is in format {preamble.version}, which is unknown", "upgrade asc"
            )
        own = own_table(elf)
        later = find_seal(Path(os.fsdecode(preamble.store)), table_name(own))
        table = _TableReader(later or own)
        flags = table.header.flags
        return Hardened(
            elf,
            preamble,
            own_table=own,
            own_recipe=(_TableReader(own) if later else table).recipe(),
            policy=table.policy(),
            audit=bool(flags & Flag.AUDIT),
            seal_place="store" if later else "none" if flags & Flag.UNSEALED else "file",
        )
    except _DAMAGE as error:
        raise _damaged(elf) from error
