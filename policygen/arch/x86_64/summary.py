"""Condenses a function's data flow into its summary."""

from policygen.arch.functions import Function
from policygen.arch.summaries import Summary, Transfer
from policygen.arch.x86_64.argument_branches import find_branching
from policygen.arch.x86_64.dataflow import Dataflow
from policygen.arch.x86_64.flow import Text
from policygen.elf.dynamic import Target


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
