"""Decides whether the runtime's detours can replace a program's tracer, and plans them."""

from dataclasses import replace

from policygen.detours.obstacles import installs_filter, obstacles
from policygen.detours.sites import detours_at, mapping_sites, watched_sites
from policygen.elf.file import PAGE_SIZE, ElfFile, align
from policygen.phrases import listing
from policygen.policy import ObjectPolicy, Policy, Role
from policygen.policy.detours import Detour, Footprint
from policygen.program.entry_points import lookup_detours, mapping_detours
from policygen.program.findings import Findings
from policygen.program.modules import Module, Place, ProcessImage, describe_places
from policygen.syscalls.table import SYSCALL_SIZE

_OWN_FILTER = (
    "it can install a seccomp filter of its own, which may refuse the calls with which asc checks "
    "a library; if it dies in dlopen or dlsym, use `libraries: any`"
)


def _footprint(elf: ElfFile, detours: list[Detour]) -> Footprint:
    start = elf.loads[0].vaddr // PAGE_SIZE * PAGE_SIZE
    return Footprint(start, align(elf.end, PAGE_SIZE) - start, tuple(sorted(detours)))


class _Planner:
    """Gives each object its footprint, and remembers the sites that get no detour."""

    def __init__(self, policy: Policy, image: ProcessImage) -> None:
        self._policy, self._loader = policy, image.loader
        self._modules = {module.path: module for module in image.modules}
        has_late = any(item.role == Role.LATE for item in policy.objects)
        self._steers_libraries = policy.has_zone or policy.allows_plugins or has_late
        self._without_room: set[Place] = set()
        self._relocated: set[str] = set()

    def _detours(self, module: Module, item: ObjectPolicy) -> list[Detour]:
        is_steered = module is self._loader and self._steers_libraries
        mapping = mapping_sites(module) if is_steered else set()
        detours: list[Detour] = []
        for site in watched_sites(item.grants, self._policy) | mapping:
            if not (own := list(detours_at(module, site, maps_libraries=site in mapping))):
                self._without_room.add((module, site - SYSCALL_SIZE))
            detours += own
        if detours and module.facts.dependencies.relocates_code:
            self._relocated.add(module.path.name)
        return detours

    def with_footprint(self, item: ObjectPolicy) -> ObjectPolicy:
        if item.role == Role.VDSO:
            return item
        module = self._modules[item.path]
        detours = [] if item.role == Role.LATE else self._detours(module, item)
        if detours or item.role == Role.LATE:
            return replace(item, footprint=_footprint(module.elf, detours))
        return item

    def failures(self) -> list[str]:
        found = []
        if places := self._without_room:
            found.append(f"there is no room for a detour at {describe_places(places)}")
        if names := self._relocated:
            found.append(f"the loader rewrites the code of {listing(names, shown=3)}")
        return found


def with_detours(policy: Policy, findings: Findings) -> Policy:
    """Returns the policy with its detours, or with the reasons why it keeps the tracer.

    The policy must be complete otherwise. One that needs a tracer at most for its rules stays as it
    is, unless a filter of the program's own must be made to allow the calls of the load checks.
    Each start decides whether the kernel takes the rules, and brings the tracer if it doesn't.
    """
    replaces_tracer = bool(
        policy.tracer_reasons_beside_kernel or policy.late_libraries_with_sites()
    )
    may_block_checks = policy.load_checks and installs_filter(findings)
    if not (replaces_tracer or may_block_checks):
        return policy
    wanted = replace(policy, has_detours=True, has_zone=findings.executes_others)
    if not (causes := obstacles(wanted, findings)):
        planner = _Planner(wanted, findings.image)
        objects = tuple(map(planner.with_footprint, policy.objects))
        if not (causes := planner.failures()):
            return replace(wanted, objects=objects)
    if may_block_checks:
        policy = replace(policy, warnings=(*policy.warnings, _OWN_FILTER))
    return replace(policy, detour_obstacles=tuple(causes)) if replaces_tracer else policy


def with_load_detours(policy: Policy, image: ProcessImage) -> Policy:
    """Gives the load checks their detours, or drops the checks if they would have none."""
    if not (checks := policy.load_checks):
        return policy
    detours = (*mapping_detours(image), *(lookup_detours(image) if checks.checks_lookups else ()))
    return replace(policy, load_checks=replace(checks, detours=detours) if detours else None)
