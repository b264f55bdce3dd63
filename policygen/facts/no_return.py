"""Finds the functions that never return.

In doubt a function counts as returning, because that mistake only costs precision.
"""

from policygen.arch.functions import Sweep
from policygen.arch.interface import MachineCode
from policygen.elf.frames import has_distant_pads
from policygen.facts.partition import Partition

_MAX_DEPTH = 64


def find_no_return(text: MachineCode, partition: Partition) -> set[int]:
    may_return: dict[int, bool] = {}

    def returns(target: int | str | None, depth: int) -> bool:
        if not isinstance(target, int):
            return text.returns(target)
        if target not in may_return:
            may_return[target] = True  # assumed while the function is examined, to end recursion
            sweep = partition.sweep_at(target)
            if sweep and sweep.function.start == target and depth < _MAX_DEPTH:
                may_return[target] = has_way_back(sweep, depth + 1)
        return may_return[target]

    def has_way_back(sweep: Sweep, depth: int) -> bool:
        function, references = sweep.function, sweep.references
        if references.returns or references.computed_jump or references.invalid or sweep.is_empty:
            return True
        if function.exception_table and has_distant_pads(text.elf, function.exception_table):
            return True
        for jump in references.jumps:
            if jump in function:
                if jump not in partition.instructions:
                    return True
            elif returns(text.resolve_plt(jump), depth):
                return True
        if any(returns(text.slots.get(slot), depth) for slot in references.jumps_through):
            return True
        if sweep.final_call is not None:
            return not function.has_known_bounds and returns(
                text.callee_at(sweep.final_call), depth
            )
        return sweep.falls_through

    starts = (sweep.function.start for sweep in partition.sweeps)
    return {start for start in starts if not returns(start, 0)}
