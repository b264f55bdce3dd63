"""Builds the stubs, their unwinding data and the recorder's records for the new segment."""

import os
import struct
from collections.abc import Iterable, Iterator
from ctypes import sizeof
from dataclasses import replace

from policygen.elf.file import PAGE_SIZE, PF_X, PT_DYNAMIC, align
from policygen.elf.frames import frames_in
from policygen.policy.protection import Initial, Patches, Plan, Use
from rewriter import format as stored
from rewriter.elf.append import Extension
from rewriter.format import Access, Gates, Library, MemoryOp, Recording, Redirect, Variable, octets
from rewriter.native import runtime_image
from rewriter.recorder.arch import new_stub_writer
from rewriter.recorder.stubs import Entrance, Recorder, Slots
from rewriter.recorder.unwind_index import merged_index

_WORD = 8
# This many words can be tracked at addresses that are known only at run time. Memory for them is
# committed only as it is used.
_RUN_TIME_WORDS = 1 << 20


class _Builder:
    """Appends to the runtime's image.

    Room for the slots and the access records comes first, since the stubs need their addresses.
    """

    def __init__(self, runtime: bytes, extension: Extension, plan: Plan) -> None:
        self._content, self._base, self._plan = bytearray(runtime), extension.address, plan
        self._gates = Gates.from_buffer_copy(runtime)
        self._strings: dict[str, int] = {}
        self._accesses: dict[tuple[Use, MemoryOp], int] = {}
        self._writer = new_stub_writer()

        moved = sum(len(d.code) + 1 for library in plan.libraries for d in library.detours)
        self._slots_size = align((moved + len(plan.libraries)) * _WORD, PAGE_SIZE)
        self._next_slot = self._slots = self._add(bytes(self._slots_size), PAGE_SIZE)
        uses = [use for patches in (plan.program, *plan.libraries) for use in patches.uses]
        self._first_access = self._add(
            bytes(sum(u.loads + 2 * u.stores + u.forgets for u in uses) * sizeof(Access))
        )
        self._uses = uses

    def _add(self, content: bytes, alignment: int = _WORD) -> int:
        """Appends aligned content, and returns its offset."""
        offset = align(len(self._content), alignment)
        self._content[:] = self._content.ljust(offset, b"\0") + content
        return offset

    def _put(self, offset: int, content: bytes) -> None:
        self._content[offset : offset + len(content)] = content

    def _add_all(self, records: Iterable[stored.Record]) -> int:
        return self._add(b"".join(map(bytes, list(records))))

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = self._add(os.fsencode(text) + b"\0", 1)
        return self._strings[text]

    def _access_for(self, use: Use, op: MemoryOp) -> int:
        index = self._accesses.setdefault((use, op), len(self._accesses))
        return self._base + self._first_access + index * sizeof(Access)

    def _access(self, index: int, use: Use, op: MemoryOp) -> Access:
        name, extent = use.variable
        return Access(
            first=extent.start - self._base if extent else 0,
            extent=len(extent or ()),
            starts=max(len(extent) - use.size + 1, 0) if extent else 2**64 - 1,
            index=index,
            size=use.size,
            op=op,
            variable=self._string(name),
            place=self._string(use.place),
        )

    def _stubs(self, patches: Patches, slots: Slots | None = None) -> tuple[list[Entrance], int]:
        """Appends one file's stubs.

        Returns their entrances, and the offset of the held hook. That is zero for a library.
        """
        base, address = self._base, self._base + align(len(self._content), 16)
        op_gates = {
            MemoryOp(i): base + gate for i, gate in enumerate(self._gates.op_gates, MemoryOp.LOAD)
        }
        recorder = Recorder(op_gates, base + self._gates.hook, self._access_for)
        code, entrances, held_hook = self._writer.write(address, patches, recorder, slots)
        self._add(code, 16)
        return entrances, 0 if held_hook is None else held_hook - base

    def _redirects(self, patches: Patches, entrances: list[Entrance]) -> Iterator[Redirect]:
        size = stored.REDIRECT_SIZE
        for address, code, stub in entrances:
            for start in range(0, len(code), size):
                part = code[start : start + size]
                versions = (patches.elf.read(address + start, len(part)), part)
                offset = stub - self._base if stub and not start else 0
                padded = (octets(version.ljust(size, b"\0")) for version in versions)
                yield Redirect(address + start, len(part), offset, *padded)

    def _library(self, patches: Patches) -> Library:
        elf, slots = patches.elf, Slots(self._base + self._next_slot)
        redirects = list(self._redirects(patches, self._stubs(patches, slots)[0]))
        self._put(self._next_slot, struct.pack(f"<{len(slots.addresses)}Q", *slots.addresses))
        self._next_slot += len(slots.addresses) * _WORD
        code = [load for load in elf.loads if load.flags & PF_X]
        start, dynamic = code[0].vaddr // PAGE_SIZE * PAGE_SIZE, elf.segment(PT_DYNAMIC)
        return Library(
            dynamic=dynamic.vaddr if dynamic else 0,
            code=start,
            code_size=code[-1].vaddr + code[-1].memsz - start,
            redirects=self._add_all(redirects),
            redirect_count=len(redirects),
            slots=slots.start - self._base,
            slot_count=len(slots.addresses),
            path=self._string(str(elf.path)),
            is_required=patches.is_required,
        )

    def _variable(self, initial: Initial) -> Variable:
        extent, target = initial
        return Variable(
            extent.start - self._base, len(extent), target - self._base if target else 0
        )

    def _capacity(self) -> int:
        extents = {use.variable.extent or range(0) for use in self._uses}
        extents.update(initial.extent for initial in self._plan.initial)
        fixed = sum(len(extent) // _WORD + 2 for extent in extents)
        has_run_time_data = any(use.variable.extent is None for use in self._uses)
        return fixed + (_RUN_TIME_WORDS if has_run_time_data else 0)

    def _unwind_index(self) -> range | None:
        """Appends the stubs' .eh_frame and a new index, and returns the index's offsets."""
        address = self._base + align(len(self._content), _WORD)
        frames = self._writer.eh_frame(address)
        self._add(frames)
        runtimes = bytes(self._content[self._gates.frames :][: self._gates.frames_size])
        added = (
            *frames_in(runtimes, self._base + self._gates.frames),
            *frames_in(frames, address),
        )
        offset, entries = align(len(self._content), _WORD), ((f.start, f.entry) for f in added)
        index = merged_index(self._plan.program.elf, self._base + offset, entries)
        return range(self._add(index), offset + len(index)) if index else None

    def build(self, extension: Extension) -> tuple[bytes, Extension, int]:
        plan = self._plan
        entrances, held_hook = self._stubs(plan.program)
        libraries = [self._library(patches) for patches in plan.libraries]
        accesses = (self._access(index, *key) for key, index in self._accesses.items())
        self._put(self._first_access, b"".join(map(bytes, accesses)))
        recording = Recording(
            debug_slot=plan.debug_slot - self._base if plan.debug_slot else 0,
            capacity=self._capacity(),
            held_hook=held_hook,
            variables=self._add_all(map(self._variable, plan.initial)),
            variable_count=len(plan.initial),
            accesses=self._first_access,
            access_count=len(self._accesses),
            libraries=self._add_all(libraries),
            library_count=len(libraries),
            slots=self._slots,
            slots_size=self._slots_size,
            uses_spare_segment=plan.uses_spare_segment,
        )
        offset, index = self._add_all([recording]), self._unwind_index()
        extension = replace(extension, edits=self._writer.edits(entrances), unwind_index=index)
        return bytes(self._content), extension, offset


def add_recording(extension: Extension, plan: Plan) -> tuple[bytes, Extension, int]:
    """Builds the recording runtime for a plan.

    Returns the first part of the new segment, the extension with its edits to the program's code,
    and the offset of the `Recording` record.
    """
    return _Builder(runtime_image(records=True), extension, plan).build(extension)
