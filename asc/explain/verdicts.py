"""Decides which abilities a policy leaves a program. In doubt, the verdict is never `no`."""

from dataclasses import dataclass
from enum import StrEnum, auto

from asc.explain.abilities import GROUPS, Ability
from asc.explain.call_chains import Route, all_routes
from asc.explain.refusals import refusal, ruled_family
from policygen.metapolicy.entries import CALLS, NOTHING
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.rules import RuleNote
from policygen.syscalls.io_uring import RING_CALLS
from policygen.syscalls.operations import BYPASSES, NO_FAMILY, SOCKETS, Access, Family, access_words
from policygen.syscalls.table import FAMILIES, name_of
from rewriter.hardened import Hardened

CAVEAT = "Descriptors that it inherits or is sent, and asc's own log, are not counted."


class Verdict(StrEnum):
    YES = auto()
    LIMITED = auto()  # The path and address rules restrict the ability.
    INDIRECT = auto()  # None of the program's known code does this, but the policy would allow it.
    NO = auto()


@dataclass(frozen=True)
class Finding:
    ability: Ability
    group: str
    verdict: Verdict
    detail: str
    calls: list[str]  # The calls that give the ability, at the program's own sites.
    routes: list[Route]  # The routes to those sites.


def _families_of(note: RuleNote) -> Family:
    if note.kind != "allow":
        return Family.__members__.get(note.call.upper(), ~NO_FAMILY)
    return CALLS.get(note.call, ~NO_FAMILY) | (Family.EXEC if "execute" in note.access else 0)


def _grants(note: RuleNote, families: Family, access: Access) -> bool:
    """Returns whether a rule grants this access to any call of these families."""
    if note.kind == "state" or note.target == NOTHING:
        return False
    # Under Landlock, permission to execute a file includes permission to read it.
    if access == Access.READ and note.enforced_by == "landlock" and "execute" in note.access:
        return True
    has_access = all(word in note.access for word in access_words(access))
    return has_access and bool(_families_of(note) & families)


def _limits(policy: Policy, ability: Ability, families: Family) -> str:
    """Describes the paths or addresses to which the rules limit an ability."""
    notes = [note for note in policy.rules.notes if _grants(note, families, ability.access)]
    own = {note.target for note in notes if note.kind in ("allow", "constant")}
    parts = [listing(own, shown=4)] if own else []
    if families & SOCKETS:
        parts.append("netlink")
    if any(note.kind in ("base", "library") for note in notes):
        parts.append("what libc needs")
    if any(note.kind == "service" for note in notes):
        parts.append("what its service's copies need")
    return f"only {'; '.join(parts)}" if parts else "no rule gives it a path"


class _Assessor:
    def __init__(self, hardened: Hardened) -> None:
        self._hardened, self._policy = hardened, hardened.policy
        self._routes = all_routes(hardened.policy)
        self._interpreter = hardened.elf.interpreter
        numbers = self._policy.numbers()
        # These let the program make any call that isn't refused everywhere.
        self._wildcards = ["a site that may make any call"] if None in numbers else []
        if self._policy.allows_plugins:
            self._wildcards.append("plug-ins")
        execs = FAMILIES["exec"] if self._wildcards else FAMILIES["exec"] & numbers
        self._executes = any(map(self._is_permitted, execs))
        self._has_rings = "io_uring_setup" in self._policy.allowed_calls()

    def finding(self, group: str, ability: Ability) -> Finding:
        reached = [
            route
            for route in self._routes
            if any(use.fits(route.grant.number, route.constraints) for use in ability.uses)
        ]
        routes = [route for route in reached if self._is_permitted(route.grant.number)]
        own = {route.grant.number for route in routes if route.grant.number is not None}
        verdict, detail = self._verdict(ability, own, routes, is_reached=bool(reached))
        return Finding(ability, group, verdict, detail, sorted(map(name_of, own)), routes)

    def _is_permitted(self, number: int | None) -> bool:
        return number is not None and not refusal(self._hardened, number)

    def _verdict(
        self, ability: Ability, own: set[int], routes: list[Route], is_reached: bool
    ) -> tuple[Verdict, str]:
        hardened = self._hardened
        every = {number for use in ability.uses for number in use.numbers}
        ruled = {n for n in every if ruled_family(hardened, n) and not hardened.audit}
        reasons = (
            [self._describe_calls(ability, own - ruled, routes, bool(ruled))] if own - ruled else []
        )
        if ability.name == "executable_memory" and self._hardened.policy.starts_with_writable_code:
            reasons.append("its stack or its data is executable from the start")
        if reasons:
            return Verdict.YES, "; ".join(reasons)

        free, bound = (self._indirect_means(ability, part) for part in (every - ruled, ruled))
        families = Family(sum({ruled_family(hardened, n) for n in (ruled if bound else own)}))
        limits = _limits(self._policy, ability, families)
        if own and free:
            return Verdict.YES, f"{limits}; but any through {free}"
        if own:
            return Verdict.LIMITED, limits
        if free:
            return Verdict.INDIRECT, f"through {free}"
        if bound:
            return Verdict.LIMITED, f"through {bound}, and {limits}"
        return Verdict.NO, "refused, though its code has such calls" if is_reached else ""

    def _indirect_means(self, ability: Ability, numbers: set[int]) -> str:
        """Says how one of these calls could be made without a site of its own, or returns ""."""
        policy = self._policy
        if numbers and self._hardened.audit:
            return "audit mode, which only logs"
        if self._wildcards and any(map(self._is_permitted, numbers)):
            return " or ".join(self._wildcards)
        if self._has_rings and numbers & RING_CALLS:
            return "io_uring"
        # Path and address rules also bind the programs that it executes, but `deny` does so
        # only together with `children`.
        for_children = numbers - BYPASSES if policy.rules.is_guarded else numbers
        if children := policy.children:
            for_children = {
                number
                for number in for_children - policy.denied.keys()
                if children.allows(number)
                and any(use.fits(number, children.constraints(number)) for use in ability.uses)
            }
        return "programs that it executes" if self._executes and for_children else ""

    def _describe_calls(
        self, ability: Ability, numbers: set[int], routes: list[Route], has_rules: bool
    ) -> str:
        """Lists the calls, with remarks that show whether the program is likely to use them."""
        own = [route for route in routes if route.grant.number in numbers]
        remarks = {
            "which no rule limits": has_rules,
            "in the loader alone": {str(w.item.path) for w in own} == {self._interpreter},
            "as an argument is unconstrained": not any(
                use.fits(route.grant.number, route.constraints, if_unknown=False)
                for route in own
                for use in ability.uses
            ),
        }
        return ", ".join([listing(map(name_of, numbers)), *filter(remarks.get, remarks)])


def assess(hardened: Hardened) -> list[Finding]:
    assessor = _Assessor(hardened)
    return [assessor.finding(group, ability) for group, own in GROUPS.items() for ability in own]
