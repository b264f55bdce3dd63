"""The names that a meta-policy has for places in the program, and their return addresses."""

import re
from collections import defaultdict
from dataclasses import dataclass

from policygen.arch.functions import Branch, Function
from policygen.metapolicy.document import Line, suggestion
from policygen.policy.rules import Span
from policygen.program.modules import Module
from policygen.program.reachability import Reachability
from policygen.rules.backward_slices import Point
from policygen.rules.origins import Naming, Origin
from policygen.syscalls.operations import Family


@dataclass(frozen=True)
class Caller:
    functions: tuple[Function, ...] = ()
    branch: Branch | None = None  # a single call or jump

    def __contains__(self, point: Point) -> bool:
        if self.branch:
            return point.address == self.branch.address
        return any(point.address in function for function in self.functions)


def _plain(symbol: str) -> str:
    """Without what a compiler adds to a function's clones and parts."""
    return re.sub(r"(\.(cold|part|isra|constprop|lto_priv|llvm|[0-9]+))+$", "", symbol)


class Callers:
    def __init__(self, program: Module, reach: Reachability) -> None:
        self._program, self._reach = program, reach
        self._named: dict[str, Caller] = {}
        self._labels: dict[Point, str] = {}
        self._symbols: dict[str, list[int]] = {}
        for address, symbol in program.facts.names.items():
            self._symbols.setdefault(_plain(symbol), []).append(address)
        for symbol, versions in program.facts.exports.items():
            self._symbols.setdefault(symbol, list(versions.values()))

    def declare(self, name: str, line: Line) -> None:
        if name not in self._named:
            is_address = re.fullmatch(r"0[xX][0-9a-fA-F]+", name)
            find = self._by_address if is_address else self._by_symbol
            self._named[name] = find(name, line)

    def naming(self, point: Point) -> Naming | None:
        found = [c for c in self._named.values() if point.module is self._program and point in c]
        if any(caller.branch for caller in found):
            return Naming.CALL
        return Naming.FUNCTION if found else None

    def owns(self, name: str, origin: Origin) -> bool:
        return origin.point.module is self._program and origin.point in self._named[name]

    def tell_apart(self, origins: list[Origin]) -> None:
        """In a static program, one function may be the origin for several that it calls."""
        by_function: dict[tuple[int, Family], list[Origin]] = defaultdict(list)
        for origin in origins if not self._program.elf.interpreter else ():
            by_function[origin.point.start, origin.family].append(origin)
        for siblings in by_function.values():
            for origin in siblings if len(siblings) > 1 else ():
                callee = _plain(min(origin.callees, default=""))
                users = {o.point.start for o in origins if callee in map(_plain, o.callees)}
                is_telling = callee in self._symbols and len(users) == 1
                if not self.naming(origin.point):
                    self._labels[origin.point] = callee if is_telling else hex(origin.point.address)

    def name_of(self, point: Point) -> str:
        if point in self._labels:
            return self._labels[point]
        symbol = self._program.facts.names.get(point.start)
        return _plain(symbol) if symbol else hex(point.address)

    def name_at(self, return_address: int, origins: list[Origin]) -> str | None:
        """The name for what the verifier has found on a stack."""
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
        caller = self._named[name]
        relevant = [origin for origin in origins if origin.family & families]
        own = [origin for origin in relevant if self.owns(name, origin)]
        if families and not any(origin.returns for origin in own):
            self._explain_absence(name, own, relevant, line, warnings)

        kept = {address for origin in own for address in origin.returns}
        # A call of a function that jumps into the library is that function's, not its caller's.
        lent = sorted({address for origin in relevant for address in origin.returns} - kept)
        spans = [(address, address) for address in kept]
        if caller.branch:
            spans.append((caller.branch.next_address, caller.branch.next_address))
        for function in caller.functions:
            holes = [address for address in lent if address - 1 in function]
            bounds = zip([function.start, *holes], [*holes, function.end + 1], strict=True)
            spans += [(low + 1, high - 1) for low, high in bounds if low + 1 < high]
        return tuple(sorted(set(spans)))

    def _explain_absence(
        self, name: str, own: list[Origin], others: list[Origin], line: Line, warnings: list[str]
    ) -> None:
        if own:
            raise line.error(
                f"this rule can never match, since {name} is called through a pointer and ends "
                f"by jumping to the call, which leaves no trace of it on the stack,",
                "take out `caller`",
            )
        names = sorted({self.name_of(origin.point) for origin in others if origin.returns})
        remedy = f"the callers are {', '.join(names[:8])}" if names else "take out `caller`"
        functions = self._named[name].functions
        # libc opens much by itself, and a pointer may lead anywhere.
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
