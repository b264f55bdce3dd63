"""From one ELF file to its facts."""

from collections.abc import Iterable

from policygen import known_libraries, landmarks
from policygen.elf.digest import content_digest
from policygen.elf.file import ElfFile
from policygen.elf.frames import Frame, has_distant_pads, landing_pads, read_frames
from policygen.elf.go import is_go, read_go_functions
from policygen.elf.linkage import read_linkage
from policygen.facts import Facts, Function, Target
from policygen.no_return import find_no_return
from policygen.partition import FUNCTION_ALIGNMENT, Partition, Sweep
from policygen.tables import Tables, words_into_code
from policygen.x86_64.flow import Flow, Text, goes_on, is_call, looks_like_data, walk
from policygen.x86_64.references import References, collect_references, uses_large_model
from policygen.x86_64.sites import find_sites


class _Linker:
    """Gives each function its entries and its edges, which depend on each other."""

    def __init__(self, text: Text, partition: Partition, tables: Tables) -> None:
        self._text, self._partition, self._tables = text, partition, tables
        self._landmarks = {
            address: landmark
            for landmark in landmarks.ALL
            for address in text.elf.addresses_of(landmark.encode() + b"\0")
        }
        self._verdicts: dict[int, Target | None] = {}
        self._pending = {s.function.start: s for s in partition.sweeps if s.function.described}
        self._through_tables: dict[int, set[int]] = {}
        self.flows: dict[int, Flow] = {}  # of the functions with system calls

    def enter(self, targets: Iterable[Target]) -> None:
        for target in targets:
            sweep = self._partition.sweep_at(target) if isinstance(target, int) else None
            if sweep and target not in sweep.function.entries:
                sweep.function.entries.add(int(target))
                if self._needs_walk(sweep):
                    self._pending[sweep.function.start] = sweep

    def as_code(self, pointer: Target) -> Target | None:
        """What calling this pointer would run, or None if it points to data."""
        if isinstance(pointer, str):
            return pointer
        sweep = self._partition.sweep_at(pointer)
        if not sweep:
            return None
        if pointer not in self._verdicts:
            is_function = sweep.function.described and sweep.function.start == pointer
            is_data = not is_function and looks_like_data(self._text, pointer)
            self._verdicts[pointer] = None if is_data else self._text.behind_stub(pointer)
        return self._verdicts[pointer]

    def take(self, function: Function, targets: set[int]) -> None:
        self._through_tables.setdefault(function.start, set()).update(targets)
        function.takes |= targets
        self.enter(targets)

    def run(self) -> None:
        while self._pending:
            self._link(self._pending.pop(next(reversed(self._pending))))

    def _needs_walk(self, sweep: Sweep) -> bool:
        """The linear decoding will do for a function in which nothing contradicts it."""
        function, references = sweep.function, sweep.references
        targets = function.entries | references.jumps
        return (
            not function.described
            or references.invalid
            or references.system_call
            or any(address in function for address in targets - self._partition.instructions)
        )

    def _link(self, sweep: Sweep) -> None:
        function, references, text = sweep.function, sweep.references, self._text
        distant: set[int] = set()
        if references.computed_jump or references.computed_call:
            for table, target in self._tables.targets(sweep):
                if references.computed_jump and function.start < target < function.end:
                    function.labels.setdefault(table, set()).add(target)
                else:
                    distant.add(target)
        if function.exception_table and has_distant_pads(text.elf, function.exception_table):
            distant.update(landing_pads(text.elf, function.start, function.exception_table))
        function.jumps_far = bool(distant)
        takes_label = any(function.start < p < function.end for p in references.pointers)
        if references.computed_jump and takes_label and function.described and not function.labels:
            # It adds offsets of some unknown kind to a label, so it may land on any instruction.
            function.labels[0] = self._partition.instructions.intersection(
                range(function.start, function.end)
            )

        if self._needs_walk(sweep):
            flow = walk(text, function)
            references = collect_references(flow.instructions.values(), text.elf)
            function.calls = {target for targets in flow.transfers.values() for target in targets}
            if references.system_call:
                self.flows[function.start] = flow
        else:
            function.calls = self._linear_calls(sweep)

        function.takes = (
            self._taken(references) | distant | self._through_tables.get(function.start, set())
        )
        function.has_legacy_call = references.legacy_call and not references.invalid
        function.mentions = tuple(
            self._landmarks[address] for address in references.pointers & self._landmarks.keys()
        )
        self.enter(function.calls | function.takes)

    def _linear_calls(self, sweep: Sweep) -> set[Target]:
        function, references, text = sweep.function, sweep.references, self._text
        direct = references.calls | {jump for jump in references.jumps if jump not in function}
        if sweep.last and goes_on(sweep.last, sweep.before_last) and not is_call(sweep.last):
            direct.add(function.end)
        through = (references.calls_through | references.jumps_through) & text.slots.keys()
        return {text.behind_stub(address) for address in direct} | {text.slots[s] for s in through}

    def _taken(self, references: References) -> set[Target]:
        slots = self._text.slots
        named = (references.accesses | references.pointers) & slots.keys()
        taken = map(self.as_code, references.pointers | {slots[slot] for slot in named})
        return {target for target in taken if target is not None}


def _may_be_pointer(partition: Partition, address: int, word: int) -> bool:
    """In a program at a fixed address, many numbers and strings look like code addresses."""
    sweep = partition.sweep_at(word)
    if sweep is None or address % 8:
        return sweep is not None and sweep.function.start == word
    is_decoded_for_certain = sweep.function.described and not sweep.references.invalid
    return (
        word in partition.instructions
        or word % FUNCTION_ALIGNMENT == 0
        or not is_decoded_for_certain
    )


def extract_facts(elf: ElfFile) -> Facts:
    linkage = read_linkage(elf)
    uses_go = is_go(elf)
    go_functions = read_go_functions(elf, linkage) if uses_go else []
    frames = [
        *read_frames(elf),
        *(Frame(f.start, f.end) for f in go_functions),
        *(Frame(address, address + size) for address, (_, size) in linkage.symbols.items()),
    ]
    exported = {address for versions in linkage.exports.values() for address in versions.values()}
    called = {elf.header.entry, *linkage.initialisers, *linkage.symbols}

    relocated = linkage.pointers
    guessed = words_into_code(elf) if elf.is_fixed else {}
    guessed = {a: word for a, word in guessed.items() if a not in linkage.slots}
    addresses = guessed | {a: t for a, t in relocated.items() if isinstance(t, int)}
    likely_starts = {
        t for a, t in addresses.items() if a in relocated or a % 8 == t % FUNCTION_ALIGNMENT == 0
    }
    likely_starts |= {target for target in linkage.slots.values() if isinstance(target, int)}
    partition = Partition(elf, frames, called | exported | likely_starts)

    go_code = range(go_functions[0].start, go_functions[-1].end) if go_functions else range(0)
    if uses_go and not go_functions:
        go_code = range(1 << 63)
    no_return = {f.start for f in go_functions if f.never_returns}
    text = Text(elf, linkage.slots, no_return)
    # Go resumes goroutines in ways that no instruction shows, so there only names are believed.
    no_return |= {start for start in find_no_return(text, partition) if start not in go_code}

    tables = Tables(elf, partition, addresses)
    linker = _Linker(text, partition, tables)
    linker.enter(called | {a for a in exported if linker.as_code(a) is not None})
    linker.run()

    if linkage.dependencies.soname == known_libraries.GLIBC:
        tables.attach_method_tables(linkage, linker.take)
    found = {linker.as_code(t) for a, t in relocated.items() if a not in tables.explained}
    found |= {
        linker.as_code(word)
        for address, word in guessed.items()
        if address not in tables.explained
        and _may_be_pointer(partition, address, word)
        and not (address % 8 and word in go_code)  # Go packs no structure
    }
    roots = {target for target in found if target is not None} | set(linkage.initialisers)
    roots |= {f.start for f in go_functions if f.may_be_a_method}
    if (uses_go and not go_functions) or any(
        uses_large_model(elf, s.function.start, s.function.end, s.references)
        for s in partition.sweeps
    ):
        # References can't be seen in such code, so all of it counts.
        roots |= {s.function.start for s in partition.sweeps} | set(linkage.slots.values())
    linker.enter(roots)
    linker.run()

    functions: list[Function] = [sweep.function for sweep in partition.sweeps]
    for function in functions:
        if flow := linker.flows.get(function.start):
            function.sites = find_sites(text, function, flow, function.start in go_code)
    return Facts(
        digest=content_digest(elf),
        dependencies=linkage.dependencies,
        exports=linkage.exports,
        names={a: name for a, (name, _) in linkage.symbols.items()}
        | {f.start: f.name for f in go_functions},
        slots=linkage.slots,
        functions=[function for function in functions if function.entries],
        roots=roots,
        no_return=no_return,
        is_go=uses_go,
        go_code=go_code,
        repeaters={f.start for f in go_functions if f.only_repeats_calls},
    )
