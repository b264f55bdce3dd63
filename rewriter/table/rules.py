"""Converts a policy's deep rules into table records."""

import os
from ctypes import Array, c_uint8

from policygen.metapolicy.addresses import Network
from policygen.metapolicy.landlock import landlock_path
from policygen.metapolicy.patterns import escape
from policygen.policy import Policy
from policygen.policy import rules as compiled
from rewriter import format as stored
from rewriter.format import Clause, ClauseKind, Frame, Move, Span, octets


def number_set(numbers: frozenset[int]) -> "Array[c_uint8]":
    """Returns a bitmap in which bit n stands for system call n."""
    return octets(sum(1 << n for n in numbers).to_bytes(stored.NUMBER_COUNT // 8, "little"))


class Strings:
    """The table's string pool, which stores each distinct string once."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, text: str | bytes | os.PathLike[str]) -> int:
        """Returns the string's offset in the pool."""
        encoded = os.fsencode(text)
        if encoded not in self._offsets:
            self._offsets[encoded] = len(self.content)
            self.content += encoded + b"\0"
        return self._offsets[encoded]

    def add_records(self, records: bytes) -> int:
        """Adds binary records at a multiple of eight, and returns their offset."""
        self.content += bytes(-len(self.content) % 8)
        offset = len(self.content)
        self.content += records + b"\0"
        return offset


class RuleRecords:
    def __init__(self, policy: Policy, strings: Strings) -> None:
        rules = policy.rules
        self._strings = strings
        self._first_spans: dict[tuple[compiled.Span, ...], int] = {}
        self.spans: list[Span] = []
        self.clauses = [
            self._clause(c, bool(c.families & rules.landlocked)) for c in rules.allowances
        ]
        self.clauses += [self._clause(move.clause, False) for move in rules.moves]
        self.moves = [self._move(move) for move in rules.moves]
        self.frames = [
            Frame(f.first, f.last, index, f.uses_frame_pointer, f.size, f.saved_frame_pointer)
            for index, item in enumerate(policy.objects)
            for f in item.frames
        ]

    def __bytes__(self) -> bytes:
        return b"".join(map(bytes, [*self.clauses, *self.moves, *self.spans, *self.frames]))

    def _clause(self, clause: compiled.Clause, for_landlock: bool) -> Clause:
        if clause.callers not in self._first_spans:
            self._first_spans[clause.callers] = len(self.spans)
            self.spans += (Span(*span) for span in clause.callers)
        record = Clause(
            families=clause.families,
            access=clause.access,
            source=self._strings.add(clause.source),
            first_span=self._first_spans[clause.callers],
            span_count=len(clause.callers),
        )
        if for_landlock:
            record.flags |= stored.CLAUSE_FLAG_EXPECTED * clause.is_expected
            record.flags |= stored.CLAUSE_FLAG_LISTS * clause.only_lists
        match clause.target:
            case str(pattern):
                record.kind, record.text = ClauseKind.PATTERN, self._strings.add(pattern)
                record.literal = self._strings.add((for_landlock and landlock_path(pattern)) or "")
            case compiled.Constant(text, pattern):
                record.kind, record.text = ClauseKind.CONSTANT, self._strings.add(escape(text))
                record.literal = self._strings.add(pattern)
            case Network(hosts, first_port, last_port):
                record.kind, record.prefix_bits = ClauseKind.NETWORK, hosts.prefixlen
                record.host = octets(hosts.network_address.packed)
                record.first_port, record.last_port = first_port, last_port
        return record

    def _move(self, move: compiled.CompiledMove) -> Move:
        return Move(
            calls=number_set(move.numbers),
            machine=move.machine,
            from_states=sum(1 << state for state in move.from_states),
            to_state=stored.SAME_STATE if move.to_state is None else move.to_state,
            limit=move.limit,
            closes=move.closes,
            state_names=self._strings.add(
                "\n".join(n.replace("\n", " ") for n in move.state_names)
            ),
        )
