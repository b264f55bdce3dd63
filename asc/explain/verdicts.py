"""Which abilities a policy leaves a program. Where that is in doubt, the answer is never `no`."""

from dataclasses import dataclass
from enum import StrEnum, auto

from asc.explain.abilities import GROUPS, Ability
from asc.explain.call_chains import Way, all_ways
from asc.explain.refusals import refusal, ruled_family
from policygen.metapolicy.entries import CALLS, NOTHING
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.rules import RuleNote
from policygen.syscalls.operations import BYPASSES, NO_FAMILY, SOCKETS, Access, Family, access_words
from policygen.syscalls.table import FAMILIES, name_of
from rewriter.hardened import Hardened

CAVEAT = "Descriptors that it inherits or is sent, and asc's own log, are not counted."


class Verdict(StrEnum):
    YES = auto()
    LIMITED = auto()  # to what the rules on paths and addresses give
    INDIRECT = auto()  # none of its known code does that, but the policy would let it through
    NO = auto()


@dataclass(frozen=True)
class Finding:
    ability: Ability
    group: str
    verdict: Verdict
    detail: str
    calls: list[str]  # that its own sites make
    ways: list[Way]  # to those sites


def _families_of(note: RuleNote) -> Family:
    if note.kind != "allow":
        return Family.__members__.get(note.call.upper(), ~NO_FAMILY)
    return CALLS.get(note.call, ~NO_FAMILY) | (Family.EXEC if "execute" in note.access else 0)


def _gives(note: RuleNote, families: Family, access: Access) -> bool:
    if note.kind == "state" or note.target == NOTHING:
        return False
    # To Landlock, what may be executed may be read.
    if access == Access.READ and note.enforced_by == "landlock" and "execute" in note.access:
        return True
    has_access = all(word in note.access for word in access_words(access))
    return has_access and bool(_families_of(note) & families)


def _limits(policy: Policy, ability: Ability, families: Family) -> str:
    notes = [note for note in policy.rules.notes if _gives(note, families, ability.access)]
    own = {note.target for note in notes if note.kind in ("allow", "constant")}
    parts = [listing(own, shown=4)] if own else []
    if families & SOCKETS:
        parts.append("netlink")
    if any(note.kind in ("base", "library") for note in notes):
        parts.append("what libc needs")
    return f"only {'; '.join(parts)}" if parts else "no rule gives it a path"


class _Judge:
    def __init__(self, hardened: Hardened) -> None:
        self._hardened, self._policy = hardened, hardened.policy
        self._ways = all_ways(hardened.policy)
        self._interpreter = hardened.elf.interpreter
        numbers = self._policy.numbers()
        self._openings = ["a site that may make any call"] * (None in numbers)
        self._openings += ["plug-ins"] * self._policy.allows_plugins
        execs = FAMILIES["exec"] if self._openings else FAMILIES["exec"] & numbers
        self._executes = any(map(self._runs, execs))

    def finding(self, group: str, ability: Ability) -> Finding:
        reached = [
            way
            for way in self._ways
            if any(use.fits(way.grant.number, way.constraints) for use in ability.uses)
        ]
        ways = [way for way in reached if self._runs(way.grant.number)]
        own = {way.grant.number for way in ways if way.grant.number is not None}
        verdict, detail = self._verdict(ability, own, ways, is_reached=bool(reached))
        return Finding(ability, group, verdict, detail, sorted(map(name_of, own)), ways)

    def _runs(self, number: int | None) -> bool:
        return number is not None and not refusal(self._hardened, number)

    def _verdict(
        self, ability: Ability, own: set[int], ways: list[Way], is_reached: bool
    ) -> tuple[Verdict, str]:
        hardened = self._hardened
        every = {number for use in ability.uses for number in use.numbers}
        ruled = {n for n in every if ruled_family(hardened, n) and not hardened.audit}
        reasons = [self._makers(ability, own - ruled, ways, bool(ruled))] if own - ruled else []
        if ability.name == "executable_memory" and self._hardened.policy.starts_with_writable_code:
            reasons.append("its stack or its data is executable from the start")
        if reasons:
            return Verdict.YES, "; ".join(reasons)

        free, bound = self._detours(every - ruled), self._detours(ruled)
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

    def _detours(self, numbers: set[int]) -> str:
        """How one of these calls could be made, other than at a site of its own."""
        policy = self._policy
        if numbers and self._hardened.audit:
            return "audit mode, which only logs"
        if self._openings and any(map(self._runs, numbers)):
            return " or ".join(self._openings)
        # Only the rules on paths and addresses bind another program, and `deny` doesn't.
        for_children = numbers - BYPASSES if policy.rules.restricted else numbers
        return "programs that it executes" if self._executes and for_children else ""

    def _makers(self, ability: Ability, numbers: set[int], ways: list[Way], has_rules: bool) -> str:
        """The calls, with what tells a program that means to do this from one that merely could."""
        own = [way for way in ways if way.grant.number in numbers]
        remarks = {
            "which no rule limits": has_rules,
            "in the loader alone": {str(w.item.path) for w in own} == {self._interpreter},
            "as an argument is unconstrained": not any(
                use.fits(way.grant.number, way.constraints, if_unknown=False)
                for way in own
                for use in ability.uses
            ),
        }
        return ", ".join([listing(map(name_of, numbers)), *filter(remarks.get, remarks)])


def assess(hardened: Hardened) -> list[Finding]:
    judge = _Judge(hardened)
    return [judge.finding(group, ability) for group, own in GROUPS.items() for ability in own]
