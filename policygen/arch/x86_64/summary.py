"""What one function passes on, in terms of what it receives. The cache keeps these."""

from dataclasses import dataclass, field

from policygen.arch.x86_64.argument_branches import Branching, find_branching
from policygen.arch.x86_64.dataflow import Dataflow, Transfer
from policygen.arch.x86_64.flow import Text
from policygen.arch.x86_64.machine import State
from policygen.facts import Function, Target


@dataclass(frozen=True)
class Summary:
    sites: dict[int, State] = field(default_factory=dict)  # by the address after the instruction
    transfers: dict[Target, list[Transfer]] = field(default_factory=dict)
    computed_calls: dict[int, State] = field(default_factory=dict)
    # Pointers that it takes, and uses for nothing but its `transfers`.
    only_called: frozenset[Target] = frozenset()
    branching: Branching | None = None


def summarise(text: Text, function: Function) -> Summary:
    dataflow = Dataflow(text, function).follow_stack()
    transfers: dict[Target, list[Transfer]] = {}
    for transfer in dataflow.transfers.values():
        transfers.setdefault(transfer.target, []).append(transfer)
    return Summary(
        dataflow.sites,
        transfers,
        dataflow.computed_calls,
        frozenset(filter(dataflow.only_calls, function.takes)),
        find_branching(text, function, dataflow),
    )
