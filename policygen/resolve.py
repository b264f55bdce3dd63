"""Follows a value that a function receives back into every reachable caller."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from policygen import known_libraries
from policygen.facts import Function, Site
from policygen.reach import Reachability, Reference
from policygen.values import Incoming, Pointer, Value, constants
from policygen.world import Module, Place
from policygen.x86_64.dataflow import Dataflow


@dataclass
class Resolution:
    numbers: set[int] = field(default_factory=set)
    pointers: set[Place] = field(default_factory=set)
    unknown_at: set[Place] = field(default_factory=set)  # where the trail was lost


class Resolver:
    def __init__(self, reach: Reachability) -> None:
        self._reach = reach
        self._dataflows: dict[Place, Dataflow] = {}

    def at_site(self, module: Module, function: Function, site: Site, register: int) -> Resolution:
        """The register's low 32 bits."""
        value = self.dataflow(module, function).sites[site.address].registers[register]
        resolution = Resolution()
        self._resolve([(module, site.instruction, value)], resolution, wide=False)
        resolution.unknown_at |= resolution.pointers
        resolution.numbers = {number & 0xFFFFFFFF for number in resolution.numbers}
        return resolution

    def strings_passed(
        self, call: Reference, entry: int, register: int
    ) -> tuple[set[str], set[Place]]:
        """The constant strings that one caller passes, and the places where it gets any other."""
        result = Resolution()
        self._resolve(
            list(self._passed_by(call, Incoming(entry, register), result)), result, wide=True
        )
        strings = {place: place[0].elf.constant_string(place[1]) for place in result.pointers}
        variables = {place for place, text in strings.items() if text is None}
        return set(filter(None, strings.values())), result.unknown_at | variables

    def dataflow(self, module: Module, function: Function) -> Dataflow:
        place = (module, function.start)
        if place not in self._dataflows:
            self._dataflows[place] = Dataflow(module.text, function).follow_stack()
        return self._dataflows[place]

    def _resolve(
        self, pending: list[tuple[Module, int, Value]], result: Resolution, wide: bool
    ) -> None:
        """A `wide` value is a pointer, so all 64 bits count, and only zero is a number."""
        seen: set[tuple[Module, Incoming]] = set()
        while pending:
            module, address, value = pending.pop()
            for possibility in value:
                if isinstance(possibility, int) and not (wide and possibility):
                    result.numbers.add(possibility)
                elif isinstance(possibility, int) and module.elf.is_fixed:
                    result.pointers.add((module, possibility))
                elif isinstance(possibility, Pointer) and isinstance(possibility.target, int):
                    result.pointers.add((module, possibility.target))
                elif not isinstance(possibility, Incoming) or (wide and possibility.narrowed):
                    result.unknown_at.add((module, address))
                elif (module, possibility) not in seen:
                    seen.add((module, possibility))
                    pending += self._sources(module, address, possibility, result)

    def _sources(
        self, module: Module, address: int, wanted: Incoming, result: Resolution
    ) -> Iterator[tuple[Module, int, Value]]:
        place = (module, wanted.entry)
        references = self._reach.references.get(place, [])
        is_pointed_to = place in self._reach.exposed or not all(r.is_call for r in references)
        if is_pointed_to and known_libraries.keeps_pointer(module.facts, wanted.entry):
            yield from self._passed_through_pointers(module, wanted)
            references = [reference for reference in references if reference.is_call]
        elif place in self._reach.exposed:
            result.unknown_at.add((module, address))
        for reference in references:
            if reference.function.start not in reference.module.facts.go.repeaters:
                yield from self._passed_by(reference, wanted, result)

    def _passed_through_pointers(
        self, module: Module, wanted: Incoming
    ) -> Iterator[tuple[Module, int, Value]]:
        """The constants at the library's own indirect calls. Its other ones pass no constant."""
        for function in module.facts.functions:
            if (module, function.start) in self._reach.live and wanted.register is not None:
                for address, state in self.dataflow(module, function).computed_calls.items():
                    if constants(value := state.registers[wanted.register]):
                        yield module, address, value

    def _passed_by(
        self, reference: Reference, wanted: Incoming, result: Resolution
    ) -> Iterator[tuple[Module, int, Value]]:
        caller, function, target, is_call = reference
        dataflow = self.dataflow(caller, function)
        if not is_call and not dataflow.only_calls(target):
            result.unknown_at.add((caller, function.start))
        for transfer in dataflow.transfers.values():
            if transfer.target == target:
                yield caller, transfer.address, transfer.passes(wanted)
