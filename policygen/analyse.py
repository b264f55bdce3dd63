"""From a program and a meta-policy to a policy."""

from pathlib import Path

from policygen.cache import FactCache
from policygen.elf.file import PF_X, ElfFile
from policygen.grants import derive_grants
from policygen.loading import Loader
from policygen.meta import MetaPolicy
from policygen.needs import Findings
from policygen.policy import Grant, ObjectPolicy, Policy, Role
from policygen.reach import Reachability
from policygen.resolve import Resolver
from policygen.world import Module, Progress, World
from policygen.x86_64.syscalls import with_trait

# Its code is the running kernel's, so the verifier finds its sites at each start.
_VDSO = ObjectPolicy(
    Path("[vdso]"), Role.VDSO, bytes(32), 0, tuple(Grant(0, n) for n in sorted(with_trait("vdso")))
)


def _object_policy(module: Module, grants: list[Grant]) -> ObjectPolicy:
    code = next((load for load in module.elf.loads if load.flags & PF_X), module.elf.loads[0])
    return ObjectPolicy(
        module.path, module.role, module.facts.digest, code.offset - code.vaddr, tuple(grants)
    )


def analyse(
    program: ElfFile, meta: MetaPolicy, cache: FactCache, progress: Progress = lambda _: None
) -> Policy:
    world = World(program, cache, progress)
    reach = Reachability(world)
    resolver = Resolver(reach)
    loading = Loader(world, reach, resolver).run(meta.libraries)
    grants = derive_grants(reach, resolver)

    # Hundreds of charset converters would slow each start, and libc's digest vouches for them.
    recorded = [m for m in world.modules if grants.by_module[m] or m not in loading.parts_of_libc]
    program_policy, *libraries = (_object_policy(m, grants.by_module[m]) for m in recorded)
    findings = Findings(meta, world, reach, resolver, loading, grants)
    dependencies = world.program.facts.dependencies
    return Policy(
        objects=(program_policy, _VDSO, *libraries),
        denied=meta.denied,
        kills_denied=meta.kills_denied,
        allows_plugins=loading.allows_plugins,
        # Go takes every signal, and would turn a refusal into a panic of its own.
        keeps_sigsys=any(module.facts.go.code for module in world.modules),
        tracer_reasons=tuple(findings.tracer_reasons()),
        warnings=(*meta.warnings, *findings.warnings()),
        uses_origin=any(
            "ORIGIN" in text
            for text in (
                dependencies.rpath,
                dependencies.runpath or "",
                *dependencies.needed,
                *loading.names,
            )
        ),
    )
