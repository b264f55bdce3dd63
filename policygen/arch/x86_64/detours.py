"""Makes room for a jump to a stub at each of some instructions.

An instruction of five bytes or more is simply replaced. A shorter one moves together with its
neighbours, provided that no jump lands on them. Failing that, it gets a short jump to an island
that holds the full jump. An island is five bytes of padding, or of another detour's leftover space.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from iced_x86 import Code, FlowControl, Instruction, Mnemonic, Register

from policygen.arch.detours import Detour, Placement
from policygen.arch.x86_64.flow import is_call
from policygen.arch.x86_64.listing import Body, Listing
from policygen.arch.x86_64.operands import THREAD_SEGMENTS
from policygen.arch.x86_64.references import decode, is_padding
from policygen.elf.dependencies import marked_plt

JUMP_SIZE, SHORT_JUMP_SIZE = 5, 2
# A library reaches its stubs by a jump through a pointer. That needs no trampoline in between,
# which unwinders would not know.
_FAR_JUMP_SIZE = 6
_SHORT_REACH = 128
_MOVABLE_FLOWS = (FlowControl.NEXT, FlowControl.RETURN, FlowControl.INDIRECT_BRANCH)


@dataclass(eq=False)
class _Run:
    """Consecutive instructions that move to one stub."""

    instructions: list[Instruction]
    island: int | None = None
    island_bytes: int = 0  # how many bytes at its end serve as other runs' islands

    @property
    def start(self) -> int:
        return self.instructions[0].ip

    @property
    def end(self) -> int:
        return self.instructions[-1].next_ip

    def __len__(self) -> int:
        return self.end - self.start


class _Planner:
    def __init__(self, listing: Listing, is_far: bool) -> None:
        self._listing, self._is_far = listing, is_far
        self._runs: dict[int, _Run] = {}  # by the address of each of their instructions
        # The loader may overwrite the padding of a marked PLT.
        self._used_padding = set(marked_plt(listing.text.elf))

    def _is_movable(self, body: Body, instruction: Instruction) -> bool:
        is_understood = (
            instruction.flow_control in _MOVABLE_FLOWS
            or (is_call(instruction) and instruction.segment_prefix not in THREAD_SEGMENTS)
            or instruction.is_jmp_short_or_near
            or instruction.is_jcc_short_or_near
        )
        # Some old code jumps over a `lock` prefix.
        inside = range(instruction.ip + 1, instruction.next_ip)
        overlaps = any(address in body.flow.instructions for address in inside)
        is_out_of_reach = self._is_far and instruction.is_ip_rel_memory_operand
        return (
            is_understood
            and instruction.mnemonic != Mnemonic.ENDBR64
            and instruction.memory_base != Register.EIP
            and not overlaps
            and not (is_out_of_reach and instruction.code != Code.LEA_R64_M)
        )

    def _neighbours(self, body: Body, run: _Run) -> list[Instruction]:
        after = body.flow.instructions.get(run.end)
        found = [after] if after is not None and body.sole_predecessor(run.end) is not None else []
        found += [before] if (before := body.sole_predecessor(run.start)) is not None else []
        # A moved call is slow, so calls come last.
        return sorted((i for i in found if self._is_movable(body, i)), key=is_call)

    def _grow(self, body: Body, instruction: Instruction, size: int, merges: bool) -> _Run:
        """Adds neighbours until the run has `size` bytes. With `merges`, it absorbs other runs."""
        run = _Run([instruction])
        while len(run) < size:
            near = [i for i in self._neighbours(body, run) if merges or i.ip not in self._runs]
            if not near:
                break
            more = self._runs[near[0].ip].instructions if near[0].ip in self._runs else near[:1]
            run.instructions = sorted(run.instructions + more, key=lambda i: i.ip)
        return run

    def _keep(self, run: _Run) -> None:
        self._runs |= dict.fromkeys((instruction.ip for instruction in run.instructions), run)

    def cover(self, site: int) -> None:
        body, instruction = self._listing.body_at(site), self._listing.instruction_at(site)
        if site in self._runs or not body or instruction is None:
            return
        if self._is_movable(body, instruction):
            size = _FAR_JUMP_SIZE if self._is_far else JUMP_SIZE
            self._keep(self._grow(body, instruction, size, merges=True))

    def _nearby(self, body: Body, run: _Run) -> list[Instruction]:
        """Returns the instructions in reach of a short jump, the best places for an island first.

        Those are best at which an unwinder would find the same stack pointer as in `run`.
        """
        addresses = range(run.start - _SHORT_REACH, run.start + _SHORT_REACH)
        near = [i for i in map(body.flow.instructions.get, addresses) if i is not None]
        moves = [i.ip for i in near if i.is_stack_instruction and not is_call(i)]
        moves += (i.ip for i in near if i.op0_register == Register.RSP)

        def cost(instruction: Instruction) -> tuple[bool, int]:
            low, high = sorted((instruction.ip, run.start))
            return any(low <= move <= high for move in moves), high - low

        return sorted(near, key=cost)

    def _island_hosts(self, body: Body, run: _Run) -> Iterator[_Run]:
        for instruction in self._nearby(body, run):
            if instruction.ip in self._runs:
                yield self._runs[instruction.ip]
            elif self._is_movable(body, instruction):
                yield self._grow(body, instruction, 2 * JUMP_SIZE, merges=False)

    def _padding(self, reach: range) -> Iterator[int]:
        """Yields room for islands in the padding between a jump or a return and the next code."""
        listing = self._listing
        for last in map(listing.instruction_at, reach):
            if last is None or last.flow_control == FlowControl.NEXT or is_call(last):
                continue
            end = last.next_ip
            for filler in decode(listing.text.elf, end, reach.stop + JUMP_SIZE):
                if not is_padding(filler) or listing.instruction_at(filler.ip) is not None:
                    break
                end = filler.next_ip
            yield from range(last.next_ip, end - JUMP_SIZE + 1, JUMP_SIZE)

    def find_island(self, run: _Run) -> None:
        body, after_jump = self._listing.body_at(run.start), run.start + SHORT_JUMP_SIZE
        reach = range(after_jump - _SHORT_REACH, after_jump + _SHORT_REACH)
        if not body or len(run) < SHORT_JUMP_SIZE:
            return
        for host in self._island_hosts(body, run):
            island = host.end - host.island_bytes - JUMP_SIZE
            if island in reach and island >= host.start + JUMP_SIZE:
                self._keep(host)
                host.island_bytes += JUMP_SIZE
                run.island = island
                return
        free = (a for a in self._padding(reach) if a in reach and a not in self._used_padding)
        if (address := next(free, None)) is not None:
            self._used_padding.add(address)
            run.island = address

    @property
    def runs(self) -> list[_Run]:
        return sorted(set(self._runs.values()), key=lambda run: run.start)


def place_detours(listing: Listing, sites: Iterable[int], is_far: bool = False) -> Placement:
    """Plans the detours. `is_far` is for a library, whose stubs are out of reach of its data."""
    planner, wanted = _Planner(listing, is_far), sorted(set(sites))
    for site in wanted:
        planner.cover(site)
    for run in planner.runs:
        if len(run) < JUMP_SIZE:
            planner.find_island(run)
    placed = [run for run in planner.runs if len(run) >= JUMP_SIZE or run.island is not None]
    return Placement(
        [Detour(r.start, listing.text.elf.read(r.start, len(r)), r.island) for r in placed],
        set(wanted) - {instruction.ip for run in placed for instruction in run.instructions},
    )
