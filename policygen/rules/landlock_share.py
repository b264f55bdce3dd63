"""Divides the rules of `paths: landlock` among Landlock, its guard filter and the tracer."""

import socket
from dataclasses import dataclass, field

from policygen.host import landlock_abi
from policygen.landlock_abi import Abi
from policygen.metapolicy import landlock
from policygen.metapolicy.landlock import METADATA
from policygen.metapolicy.landlock_sockets import socket_differences, socket_obstacles
from policygen.metapolicy.language import MetaPolicy
from policygen.phrases import listing
from policygen.policy import Grant
from policygen.rules.origins import Analysis
from policygen.syscalls.operations import NO_FAMILY, SOCKETS, Family, numbers_in
from policygen.syscalls.table import BY_NUMBER, FAMILIES, NUMBERS

_SOCKET_TYPE_MASK = 0xF


@dataclass
class LandlockShare:
    """Each restricted family that is neither `landlocked`, `closed` nor `free` is the tracer's."""

    landlocked: Family = NO_FAMILY
    # The tracer or ascd checks these landlocked families on a kernel with an older ABI.
    first_abis: dict[Family, int] = field(default_factory=dict)
    closed: Family = NO_FAMILY  # The guard filter refuses these, wherever Landlock doesn't check.
    free: Family = NO_FAMILY
    warnings: list[str] = field(default_factory=list)

    @property
    def unchecked(self) -> Family:
        """The families whose paths nothing ever looks at."""
        return (self.closed | self.free) & ~self.landlocked

    def may_need_tracer(self, family: Family) -> bool:
        return family in self.first_abis or not family & (self.landlocked | self.unchecked)


def _name(family: Family) -> str:
    return str(family.name).lower()


def _values(grant: Grant, argument: int) -> tuple[int, ...] | None:
    return next((c.values for c in grant.constraints if c.argument == argument), None)


def _abi_for_sockets(grant: Grant, family: Family) -> Abi:
    """Returns the first ABI that checks each socket which one site can make."""
    domains, types = _values(grant, 0), _values(grant, 1)
    is_inet = not domains or {socket.AF_INET, socket.AF_INET6}.intersection(domains)
    if is_inet and (not types or any(t & _SOCKET_TYPE_MASK == socket.SOCK_DGRAM for t in types)):
        return Abi.UDP
    is_unix = not domains or socket.AF_UNIX in domains
    return Abi.UNIX_PATHS if is_unix and family == Family.CONNECT else Abi.TCP


class _Divider:
    def __init__(self, meta: MetaPolicy, analysis: Analysis) -> None:
        self._meta, self._share = meta, LandlockShare(landlock.landlocked_families(meta))
        self._grants = [g for grants in analysis.grants.by_module.values() for g in grants]
        own = {grant.number for grant in self._grants}
        is_open = None in own or analysis.loading.allows_plugins
        self._own = set(BY_NUMBER) if is_open else {n for n in own if n is not None}
        self._of_others: frozenset[int] = frozenset(BY_NUMBER if is_open else ())
        if self._own & FAMILIES["exec"] - meta.denied.keys():
            listed = meta.children.numbers if meta.children else None
            self._of_others |= frozenset(BY_NUMBER) if listed is None else listed
        self._possible = (self._own | self._of_others) - meta.denied.keys()

    def run(self) -> LandlockShare:
        share = self._share
        share.warnings += landlock.lapse_warnings(self._meta, share.landlocked)
        if not self._meta.full_landlock:
            self._keep_to_files()
            return share
        if Family.OPEN in share.landlocked:
            self._divide_changes()
        for family in self._meta.restricted_families & SOCKETS:
            self._divide_sockets(family)
        if differences := list(socket_differences(share.landlocked)):
            share.warnings.append(f"under Landlock, {'; '.join(differences)}")
        if later := [f for f, abi in share.first_abis.items() if abi > landlock_abi()]:
            release = Abi(max(share.first_abis[family] for family in later)).release
            share.warnings.append(
                f"Landlock takes its rules for {listing(map(_name, later))} from Linux {release} "
                f"on, so ascd or the tracer checks them on this kernel"
            )
        return share

    def _may_call(self, families: Family) -> bool:
        return bool(numbers_in(families) & self._possible)

    def _keep_to_files(self) -> None:
        if Family.OPEN not in self._share.landlocked:
            return
        self._share.free = METADATA
        unseen = METADATA | (Family.TRUNCATE if landlock_abi() < Abi.TRUNCATE else NO_FAMILY)
        if used := [_name(family) for family in unseen if self._may_call(family)]:
            self._share.warnings.append(
                f"an older asc stored its meta-policy, so Landlock lets {listing(used)} through on "
                f"any path; `deny` those that it doesn't need, and harden it again"
            )

    def _divide_changes(self) -> None:
        share, checked = self._share, []
        if self._may_call(Family.TRUNCATE):
            share.first_abis[Family.TRUNCATE] = Abi.TRUNCATE
        else:
            share.closed |= Family.TRUNCATE
            # For that right, Landlock walks from each file that is only readable up to the root.
            # The guard filter can check O_TRUNC in its place, except in openat2.
            if NUMBERS["openat2"] not in self._possible:
                share.landlocked &= ~Family.TRUNCATE
        for family in METADATA:
            if landlock.is_allowed_everywhere(self._meta, family):
                share.free |= family
            elif self._may_call(family):
                checked.append(_name(family))
            else:
                share.closed |= family
        if checked:
            share.warnings.append(
                f"Landlock doesn't see {listing(checked)}, so ascd or the tracer checks those "
                f"calls; to do without, write `deny: [{listing(checked)}]`, or allow those that it "
                f"needs on `/**`"
            )

    def _divide_sockets(self, family: Family) -> None:
        if obstacle := next(socket_obstacles(self._meta, family), None):
            self._share.warnings.append(f"{obstacle}; ascd or the tracer checks {_name(family)}")
            return
        makers = {NUMBERS["socket"], NUMBERS["socketpair"]}
        abis = [_abi_for_sockets(g, family) for g in self._grants if g.number in makers]
        self._share.landlocked |= family
        self._share.first_abis[family] = (
            Abi.UDP if makers & self._of_others else max(abis, default=Abi.TCP)
        )


def landlock_share(meta: MetaPolicy, analysis: Analysis) -> LandlockShare:
    return _Divider(meta, analysis).run() if meta.landlock else LandlockShare()
