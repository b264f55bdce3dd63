"""Works out why a policy needs a tracer, and which warnings the user gets at install."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.libraries import Scope
from policygen.metapolicy.name_services import CONFIGURATION, configured_besides
from policygen.phrases import listing
from policygen.policy import Role
from policygen.policy.rules import DEEP_RULES, RuleSet
from policygen.program.conflicts import conflict_warnings
from policygen.program.dl_calls import opens_namespaces
from policygen.program.grants import Grants
from policygen.program.invocations import Invocations
from policygen.program.loading import Loading
from policygen.program.modules import ProcessImage, describe_places
from policygen.program.reachability import Reachability
from policygen.program.resolve import Resolver, ValueAt
from policygen.program.usage import Usage
from policygen.syscalls.lsm_hooks import UNHOOKED
from policygen.syscalls.operations import BYPASSES, Family
from policygen.syscalls.table import FAMILIES, NUMBERS, name_of

CHECKS = "its output must wait for its checks"
NAMESPACES = "it can load its libraries again, in another namespace"
# The filter refuses these while the kernel verifier has path or address rules.
GUARDED = BYPASSES | {UNHOOKED}


@dataclass(frozen=True)
class Findings:
    meta: MetaPolicy
    image: ProcessImage
    reach: Reachability
    resolver: Resolver
    loading: Loading
    grants: Grants
    rules: RuleSet

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self.image, self.reach, self.loading)

    @cached_property
    def invocations(self) -> Invocations:
        return Invocations(self.reach, self.resolver, self._usage)

    def _named(self) -> set[int]:
        """Returns the call numbers that some grant names."""
        modules = self.grants.by_module.values()
        return {grant.number for grants in modules for grant in grants if grant.number is not None}

    def _allows(self, numbers: frozenset[int]) -> bool:
        """Whether the policy allows any of these calls."""
        reachable = numbers if self.grants.open_sites else numbers & self._named()
        return bool(reachable - self.meta.denied.keys())

    @cached_property
    def executes_others(self) -> bool:
        return self._allows(FAMILIES["exec"])

    @cached_property
    def opens_namespaces(self) -> bool:
        return opens_namespaces(self.image, self.reach)

    @cached_property
    def failing_calls(self) -> set[int]:
        """The reachable calls that `deny` fails with errno."""
        denied = set() if self.meta.kills_denied else set(self.meta.denied)
        return denied if self.grants.open_sites else denied & self._named()

    @cached_property
    def failing_bypasses(self) -> bool:
        """Whether a reachable call fails with errno, because it would get round the rules."""
        return self.rules.is_guarded and not self.meta.kills_denied and self._allows(GUARDED)

    def _handles_sigsys(self) -> bool:
        invocations = (
            invocation
            for module, function, site in self.reach.sites()
            if site.numbers == (NUMBERS["rt_sigaction"],) and not module.facts.go.code
            for invocation in self.resolver.invocations(module, function, site)
        )
        return any(
            isinstance(number, int) and number & 0xFFFFFFFF == signal.SIGSYS
            for _, module, address, arguments in invocations
            for origin in self.resolver.origins(ValueAt(module, address, arguments[0]))
            for number in origin.value
        )

    def _may_start_threads(self) -> bool:
        starters = self.reach.references.keys() & self.image.definitions_of("pthread_create")
        return any(self._usage.is_used(*place) for place in starters)

    def tracer_reasons(self, beside_kernel: bool = False) -> list[str]:
        """Returns why the filter is not enough. With `beside_kernel`, ascd enforces the rules."""
        reasons = []
        if self.rules.needs_tracer and not beside_kernel:
            reasons.append(DEEP_RULES)
        elif self.rules.is_guarded and self._allows(GUARDED):
            reasons.append("calls that would get round its rules must fail and be explained")
        if self.meta.checks:
            reasons.append(CHECKS)
        if self.executes_others:
            reasons.append("it can execute other programs")
        if self.loading.allows_plugins:
            reasons.append("it can load libraries that were not analysed")
        elif self.opens_namespaces:
            reasons.append(NAMESPACES)
        if self.failing_calls:
            calls = ", ".join(sorted(map(name_of, self.failing_calls)))
            reasons.append(f"denied calls must fail and be explained ({calls})")
        if not reasons and self._handles_sigsys():
            reasons.append("it handles SIGSYS itself")
        return reasons

    def tracer_warnings(self) -> Iterator[str]:
        """Yields the warnings that apply only if the program runs under the tracer."""
        if NUMBERS["ptrace"] in self.invocations.numbers:
            yield (
                "it uses ptrace, which fails on any process that asc's tracer holds, and that "
                "includes its own children; keep the original for debugging"
            )
        if self.image.definitions_of("__lsan_do_leak_check"):
            yield "LeakSanitizer can't trace it while asc does; set ASAN_OPTIONS=detect_leaks=0"

    def warnings(self) -> Iterator[str]:
        loading = self.loading
        yield from loading.warnings
        is_widened = loading.exposes_everything
        if is_widened and self.meta.libraries.scope == Scope.ANY:
            yield (
                f"{loading.open_cause}, so every export is allowed; without `libraries: any`, asc "
                f"would find its plug-ins and tighten the policy"
            )
        if loading.is_closed and (places := loading.unchecked_lookups):
            yield (
                f"a constructor looks up a name that it computes, at {describe_places(places)}, "
                f"before asc can check it; list each such name under `symbols`, or the program may "
                f"be refused at its start or killed later"
            )
        if absent := [name for name in self.meta.symbols if not self.image.definitions_of(name)]:
            yield (
                f"no analysed library exports {listing(absent, shown=3)}, so that symbol adds "
                f"nothing; check its spelling, or add its library"
            )
        for (module, site), sources in self.grants.open_sites.items():
            # With every export allowed, libc's syscall() needs no warning of its own.
            others = sources - {(module, site)}
            if is_widened and others <= self.reach.exposed and module.role != Role.PROGRAM:
                continue
            yield (
                f"the call number at {module.describe(site)} comes from data"
                + (f", by way of {describe_places(others)}" if others else "")
                + ", so that site may make any call"
            )
        if (
            self.executes_others
            and Family.EXEC not in self.meta.restricted
            and not self.meta.children
        ):
            yield (
                "it can execute other programs, which is a way out because they may make any "
                "call (setuid ones gain no privilege unless root started it); `deny: [exec]` "
                "forbids this, and `children` limits it"
            )
        yield from conflict_warnings(self.invocations, self.meta)
        if self.rules.is_guarded and (
            bypasses := BYPASSES & self.invocations.numbers - self.meta.denied.keys()
        ):
            calls = ", ".join(sorted(map(name_of, bypasses)))
            yield f"it can call {calls}, which path and address rules refuse"
        if self.meta.checks and self.meta.checks.replays and self._may_start_threads():
            yield "it can start threads, and its checks follow only one: a second would stop it"
        if loading.uses_name_services and (more := configured_besides(self.meta.name_services)):
            result = "fail" if self.image.loader else "kill the program"
            yield (
                f"{CONFIGURATION} also names {listing(more, shown=3)}, and a lookup that gets "
                f"that far may {result}; add to `name_services`, or take that key out"
            )
        legacy = [(m, f.start) for (m, _), f in self.reach.live.items() if f.has_legacy_call]
        if legacy:
            yield f"{describe_places(legacy)} may use int 0x80, which kills the hardened program"
