"""Says what would enforce a service's policies, if it started now."""

from collections.abc import Sequence
from dataclasses import dataclass

from asc.store.back_end import back_end_of
from asc.store.store import Store
from policygen.policy import Policy
from policygen.policy.summary import tracer_reasons


@dataclass(frozen=True)
class Enforcement:
    """The filter always has a part. Landlock, ascd and the tracer each take what is still left."""

    has_landlock: bool
    has_kernel: bool
    tracer_reasons: list[str]
    kernel_obstacles: list[str]  # These say why ascd leaves rules to the tracer.
    is_traced_for_rules_alone: bool

    @property
    def back_end(self) -> str:
        """Names the slowest part."""
        if self.tracer_reasons:
            return "tracer"
        return "kernel" if self.has_kernel else "landlock" if self.has_landlock else "filter"


def _reasons(policy: Policy, beside_kernel: bool) -> list[str]:
    return tracer_reasons(policy, policy.recipe.audit, beside_kernel)


def _has_rules_for_kernel(policy: Policy) -> bool:
    return policy.rules.left_for_tracer(False) != policy.rules.left_for_tracer(True)


def enforcement_of(policies: Sequence[Policy], store: Store) -> Enforcement:
    # Each start of a service comes here, and asking about ascd takes up to three processes.
    daemon = back_end_of(store) if any(map(_has_rules_for_kernel, policies)) else None
    has_kernel = False
    reasons: list[str] = []
    obstacles: list[str] = []
    for policy in policies:
        own = []
        if daemon and _has_rules_for_kernel(policy):
            own = daemon.obstacles(policy, policy.recipe.audit)
            has_kernel |= not own
        reasons += _reasons(policy, beside_kernel=not own)
        obstacles += own
    return Enforcement(
        has_landlock=any(policy.rules.uses_landlock() for policy in policies),
        has_kernel=has_kernel,
        tracer_reasons=list(dict.fromkeys(reasons)),
        kernel_obstacles=list(dict.fromkeys(obstacles)),
        is_traced_for_rules_alone=bool(reasons) and not any(_reasons(p, True) for p in policies),
    )
