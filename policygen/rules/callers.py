"""Translates between the `caller` names of a meta-policy and the program's return addresses."""

import re
from collections import defaultdict
from dataclasses import dataclass

from policygen.arch.functions import Branch, Function
from policygen.metapolicy.document import Line, suggestion
from policygen.policy.rules import Span
from policygen.program.modules import Module
from policygen.program.reachability import Reachability
from policygen.rules.backward_slices import Point
from policygen.rules.origins import NamedAs, Origin
from policygen.syscalls.operations import Family


@dataclass(frozen=True)
class Caller:
    """The code that one `caller` name stands for: some functions, or a single instruction."""

    functions: tuple[Function, ...] = ()
    branch: Branch | None = None  # a single call or jump

    def __contains__(self, point: Point) -> bool:
        if self.branch:
            return point.address == self.branch.address
        return any(point.address in function for function in self.functions)


def _base_name(symbol: str) -> str:
    """Strips the suffixes that compilers give to a function's clones and parts, such as `.cold`."""
    return re.sub(r"(\.(cold|part|isra|constprop|lto_priv|llvm|[0-9]+))+$", "", symbol)


class Callers:
    def __init__(self, program: Module, reach: Reachability) -> None:
        self._program, self._reach = program, reach
        self._named: dict[str, Caller] = {}
        self._labels: dict[Point, str] = {}
        self._symbols: dict[str, list[int]] = {}
        for address, symbol in program.facts.names.items():
            self._symbols.setdefault(_base_name(symbol), []).append(address)
        for symbol, versions in program.facts.exports.items():
            self._symbols.setdefault(symbol, list(versions.values()))

    def declare(self, name: str, line: Line) -> None:
        """Resolves a symbol or a hexadecimal address that the meta-policy gives as a `caller`."""
        if name not in self._named:
            is_address = re.fullmatch(r"0[xX][0-9a-fA-F]+", name)
            find = self._by_address if is_address else self._by_symbol
            self._named[name] = find(name, line)

    def named_as(self, point: Point) -> NamedAs | None:
        """Returns how the meta-policy names this point, or None if it doesn't."""
        found = [c for c in self._named.values() if point.module is self._program and point in c]
        if any(caller.branch for caller in found):
            return NamedAs.CALL
        return NamedAs.FUNCTION if found else None

    def owns(self, name: str, origin: Origin) -> bool:
        return origin.point.module is self._program and origin.point in self._named[name]

    def label_origins(self, origins: list[Origin]) -> None:
        """Gives distinct names to the origins that share a function in a static program.

        Each is named after its callee if that is unambiguous, and otherwise by its address.
        """
        by_function: dict[tuple[int, Family], list[Origin]] = defaultdict(list)
        for origin in origins if not self._program.elf.interpreter else ():
            by_function[origin.point.start, origin.family].append(origin)
        for siblings in by_function.values():
            for origin in siblings if len(siblings) > 1 else ():
                callee = _base_name(min(origin.callees, default=""))
                users = {o.point.start for o in origins if callee in map(_base_name, o.callees)}
                is_unique = callee in self._symbols and len(users) == 1
                if not self.named_as(origin.point):
                    self._labels[origin.point] = callee if is_unique else hex(origin.point.address)

    def name_of(self, point: Point) -> str:
        """Returns the `caller` name that a template or a message uses for this point."""
        if point in self._labels:
            return self._labels[point]
        symbol = self._program.facts.names.get(point.start)
        return _base_name(symbol) if symbol else hex(point.address)

    def name_at(self, return_address: int, origins: list[Origin]) -> str | None:
        """Returns the `caller` name for a return address that was found on the program's stack."""
        jumps_first = sorted(origins, key=lambda origin: origin.point.returns_to is not None)
        if origin := next((o for o in jumps_first if return_address in o.returns), None):
            return self.name_of(origin.point)
        function = self._live_function_at(return_address - 1)
        for call in self._branches(function) if function else ():
            if function and call.next_address == return_address:
                return self.name_of(
                    Point(self._program, function.start, call.address, return_address)
                )
        return None

    def spans(
        self, name: str, families: Family, origins: list[Origin], line: Line, warnings: list[str]
    ) -> tuple[Span, ...]:
        """Returns the ranges of return addresses that a rule with this `caller` matches."""
        caller = self._named[name]
        relevant = [origin for origin in origins if origin.family & families]
        own = [origin for origin in relevant if self.owns(name, origin)]
        if families and not any(origin.returns for origin in own):
            self._explain_absence(name, own, relevant, line, warnings)

        kept = {address for origin in own for address in origin.returns}
        # A function that tail-calls the library leaves only its caller's return address on the
        # stack. That address belongs to the callee, so it is cut out of the caller's ranges.
        foreign = sorted({address for origin in relevant for address in origin.returns} - kept)
        spans = [(address, address) for address in kept]
        if caller.branch:
            spans.append((caller.branch.next_address, caller.branch.next_address))
        for function in caller.functions:
            gaps = [address for address in foreign if address - 1 in function]
            bounds = zip([function.start, *gaps], [*gaps, function.end + 1], strict=True)
            spans += [(low + 1, high - 1) for low, high in bounds if low + 1 < high]
        return tuple(sorted(set(spans)))

    def _explain_absence(
        self, name: str, own: list[Origin], others: list[Origin], line: Line, warnings: list[str]
    ) -> None:
        """Reports a `caller` that makes no matching call: an error if certain, else a warning."""
        if own:
            raise line.error(
                f"this rule can never match, since {name} is called through a pointer and ends "
                f"by jumping to the call, which leaves no sign of it on the stack,",
                "take out `caller`",
            )
        names = sorted({self.name_of(origin.point) for origin in others if origin.returns})
        remedy = f"the callers are {', '.join(names[:8])}" if names else "take out `caller`"
        functions = self._named[name].functions
        # A library may make the call unseen, so only a function that enters none is an error.
        if functions and not any(map(self._may_enter_a_library, functions)):
            raise line.error(f"this rule can never match, since {name} makes no such call,", remedy)
        warnings.append(f"{line}: {name} makes no such call that the analysis can see; {remedy}")

    def _may_enter_a_library(self, function: Function) -> bool:
        return (
            bool(function.sites)
            or any(isinstance(target, str) for target in function.calls)
            or any(branch.is_indirect for branch in self._branches(function))
            or (not self._program.elf.interpreter and bool(function.calls))
        )

    def _live_function_at(self, address: int) -> Function | None:
        function = self._program.facts.function_at(address)
        return (
            function if function and (self._program, function.start) in self._reach.live else None
        )

    def _branches(self, function: Function) -> list[Branch]:
        return self._program.text.control_flow(function).branches()

    def _by_symbol(self, name: str, line: Line) -> Caller:
        if name not in self._symbols:
            remedy = "if it is stripped or inlined, use the address that the template gives"
            cause = f"{self._program.path.name} has no function `{name}`"
            raise line.error(cause, suggestion(name, self._symbols, remedy))
        functions = tuple(filter(None, map(self._live_function_at, self._symbols[name])))
        if not functions:
            raise line.error(
                f"this rule can never match, since nothing reachable calls {name},",
                "take it out, or if the function has been inlined, name the one that it is part of",
            )
        return Caller(functions)

    def _by_address(self, name: str, line: Line) -> Caller:
        address = int(name, 16)
        function = self._live_function_at(address)
        if function and function.start == address:
            return Caller((function,))
        branches = self._branches(function) if function else []
        by_return = {each.next_address: each for each in branches if each.is_call}
        if branch := (by_return | {each.address: each for each in branches}).get(address):
            return Caller(branch=branch)
        raise line.error(
            f"{self._program.path.name} has no reachable call or function at {name}",
            "addresses change with each build, so take them from a new template",
        )
