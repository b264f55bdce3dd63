"""Names what an administrator should know about a deployment before the service restarts."""

from collections.abc import Iterator
from pathlib import Path

from asc.services.copies import policies_of
from asc.services.enforcement import enforcement_of
from asc.services.executables import opens_sessions
from asc.services.sandbox import forbids_unix_sockets
from asc.services.security_modules import obstacle
from asc.services.systemd import Unit
from asc.services.unit_files import own_assignments
from asc.store.audit.visibility import why_landlock_is_silent
from asc.store.ownership import untrusted_component
from asc.store.services import Deployment, Service
from policygen.policy.recipe import Recipe


def _about_sessions(deployment: Deployment, is_traced: bool) -> Iterator[str]:
    if not opens_sessions(map(Path, deployment.programs)):
        return
    meta = Recipe(deployment.meta_path, deployment.meta_text).own_meta()
    if meta.restricted and not deployment.learns:
        yield "it runs users' sessions or jobs, and its path and address rules will bind them all"
    if is_traced:
        yield "its users' sessions or jobs will run under the tracer, where strace and gdb fail"


def foreseen_problems(service: Service, deployment: Deployment, pid: int) -> Iterator[str]:
    """`pid` is one of the service's running processes, or zero."""
    unit = Unit(service.unit)
    means = enforcement_of(policies_of(service, deployment), service.store)
    is_traced = bool(means.tracer_reasons)
    yield from _about_sessions(deployment, is_traced)
    if pid and (text := obstacle(pid, service.store, is_traced)):
        yield text
    if deployment.learns:
        return
    if means.has_landlock and (silence := why_landlock_is_silent()):
        yield f"what Landlock refuses won't be in the journal: {silence}"
    if not (is_traced or means.has_kernel) and forbids_unix_sockets(own_assignments(unit)):
        yield (
            "it may not use unix sockets, so its refusals reach the journal only as lines on its "
            "standard error; add AF_UNIX to its RestrictAddressFamilies="
        )
    if part := next(filter(None, map(untrusted_component, service.copies(deployment))), None):
        yield (
            f"another user could alter {part}, so asc won't harden a new version unattended; the "
            f"service then won't start until you run `asc service harden` again"
        )
