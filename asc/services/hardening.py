"""Puts a service into learning, or under its policy."""

import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from asc.services import policy_file
from asc.services.copies import (
    make_copies,
    outdated_programs,
    policies_of,
    refresh_copies,
    remove_unused_copies,
)
from asc.services.drafting.texts import learning_text
from asc.services.drop_in import drop_in_for, update_drop_in
from asc.services.enforcement import Enforcement, enforcement_of
from asc.services.executables import opens_sessions, processes_of
from asc.services.foresight import foreseen_problems
from asc.services.journal.collector import drain
from asc.services.locking import unit_lock
from asc.services.own_units import install_own_units
from asc.services.sandbox import Opening
from asc.services.start_command import started_files
from asc.services.survey import Survey, survey
from asc.services.systemd import Unit
from asc.services.trial import TrialError, on_trial, test_refusals, test_reload, test_start
from asc.services.upkeep import settled
from asc.store.log import events_in
from asc.store.rotation import prepare_store
from asc.store.services import Deployment, Service, read_service
from asc.store.store import Store
from policygen.errors import AscError, Warn
from policygen.phrases import counted, listing
from policygen.policy import Policy
from policygen.syscalls.operations import Family


@dataclass(frozen=True)
class Listener:
    """The callbacks by which a command shows what is happening."""

    warn: Warn
    step: Callable[[str], None]
    show_policy: Callable[[Path, str], None]


@dataclass(frozen=True)
class Options:
    """The options of `asc service harden`."""

    meta: Path | None
    allows_ptrace: bool
    wants_landlock: bool


@dataclass(frozen=True)
class Outcome:
    service: Service
    is_changed: bool
    policies: dict[str, Policy]  # These are keyed by the packaged program.
    enforcement: Enforcement
    openings: list[Opening]
    is_running: bool
    offer: list[str] | None  # If Landlock would be faster, these say what it would change.
    backup: Path | None = None  # This holds the policy that the new one has replaced.
    differences: Sequence[str] = ()  # If the policy has been converted to Landlock, these say how.


def _outcome(store: Store, unit: str, is_changed: bool) -> Outcome:
    service = read_service(store, unit)
    deployment = service.current
    assert deployment
    policies = policies_of(service, deployment)
    means = enforcement_of(policies, store)
    is_slow = means.kernel_obstacles and not deployment.learns
    return Outcome(
        service,
        is_changed,
        policies=dict(zip(deployment.programs, policies, strict=True)),
        enforcement=means,
        openings=drop_in_for(service, deployment)[1],
        is_running=Unit(unit).is_active,
        offer=policy_file.landlock_offer(service, deployment) if is_slow else None,
    )


@contextmanager
def _locked_service(store: Store, unit: Unit, warn: Warn) -> Iterator[Service]:
    prepare_store(store)
    with unit_lock(unit.name):
        service = settled(read_service(store, unit.name), warn)
        install_own_units()
        yield service


def _next_deployment(service: Service, found: Survey, text: str) -> Deployment:
    return Deployment(
        number=service.current.number + 1 if service.current else 1,
        programs=tuple(map(str, found.programs)),
        starts=started_files(Unit(service.unit)),
        meta_path=str(service.policy),
        meta_text=text,
        is_mounted=found.is_mounted,
        pid_file=found.pid_file,
        full_landlock=True,
        changes=service.current.changes if service.current else 0,
    )


def _runs_already(service: Service, wanted: Deployment) -> bool:
    """Whether the unit runs what is wanted, apart from the policy's text and from libraries."""
    if not (current := service.current):
        return False
    essentials = [
        (set(each.programs), each.learns, each.is_mounted, each.may_add_ptrace, each.full_landlock)
        for each in (current, wanted)
    ]
    if essentials[0] != essentials[1] or outdated_programs(service, current):
        return False
    programs = {program.resolve() for program in service.copies(current)}
    own = (process for process in processes_of(service) if process.program.resolve() in programs)
    main_pid = Unit(service.unit).main_pid
    try:
        list(refresh_copies(service, current))
    except AscError:
        # A refresh takes only trusted files, but a new deployment is the administrator's choice.
        return False
    # A restart gets rid of a tracer if ascd has come since the start.
    needs_tracer = enforcement_of(policies_of(service, current), service.store).tracer_reasons
    return all(
        process.is_hardened and (needs_tracer or not process.is_traced)
        for process in own
        if process.pid == main_pid or not main_pid
    )


def _warn_once_each(warnings: dict[Path, tuple[str, ...]], warn: Warn) -> None:
    programs = defaultdict(set)
    for program, texts in warnings.items():
        for text in texts:
            programs[text].add(program.name)
    for text, names in programs.items():
        warn(f"{listing(names, shown=2)}: {text}")


def _build(service: Service, deployment: Deployment, found: Survey, listener: Listener) -> None:
    """Makes the copies, and checks all that can be checked without a restart."""
    listener.step(f"analysing {counted(len(deployment.programs), 'program')} of {service.unit}")
    try:
        warnings = make_copies(service, deployment)
        list(refresh_copies(service, deployment))
        drop_in_for(service, deployment)
    except BaseException:
        remove_unused_copies(service)
        raise
    if not deployment.learns:
        _warn_once_each(warnings, listener.warn)
    for problem in foreseen_problems(service, deployment, found.pid):
        listener.warn(f"{service.unit}: {problem}")
    listener.step(f"testing {service.unit}")


def _warn_of_plain_programs(service: Service, warn: Warn) -> None:
    assert service.current
    plain = {str(process.program) for process in processes_of(service) if not process.is_hardened}
    if plain and not opens_sessions(service.copies(service.current)):
        warn(f"{service.unit} also runs {listing(plain, shown=3)}, with no limit on system calls")


def _rolled_back(service: Service, error: TrialError, how: str, remedy: str = "") -> AscError:
    state = "learning" if service.current and service.current.learns else "as it was"
    return AscError(
        f"{service.unit} {error} {how}, so it has been rolled back, and is {state} again",
        f"`journalctl -u {shlex.quote(service.unit)}` has the reason{remedy}",
    )


def _chosen_policy(
    service: Service, found: Survey, options: Options, warn: Warn
) -> policy_file.Choice:
    choice = policy_file.choose(service, found.programs, options.meta, options.allows_ptrace, warn)
    policy_file.parsed(service, choice.text)
    if service.current:
        choice = replace(choice, changes=choice.changes | Family(service.current.changes))
    if options.wants_landlock:
        return policy_file.with_landlock(service, choice, options.allows_ptrace)
    return choice


def harden(store: Store, unit: Unit, options: Options, listener: Listener) -> Outcome:
    """Enforces a policy on the unit, unless it does so already."""
    with _locked_service(store, unit, listener.warn) as service:
        current = service.current
        if current and current.learns:
            drain(store)
        if current and current.may_add_ptrace:
            options = replace(options, allows_ptrace=True)
        found = survey(service)
        choice = _chosen_policy(service, found, options, listener.warn)
        wanted = _next_deployment(service, found, choice.text)
        wanted = replace(wanted, may_add_ptrace=options.allows_ptrace, changes=int(choice.changes))
        if current and choice.means(current.meta_text) and _runs_already(service, wanted):
            is_restored = not service.policy.exists()
            backup = policy_file.save(service, choice)
            outcome = _outcome(store, unit.name, update_drop_in(service) or is_restored)
            return replace(outcome, backup=backup)

        listener.show_policy(service.policy, choice.text)
        _build(service, wanted, found, listener)
        began = int(time.time())
        try:
            with on_trial(service, wanted, found.baseline) as trial:
                test_start(trial, found.baseline)
                test_reload(trial, found.baseline)
                test_refusals(trial, began, listener.warn)
                backup = policy_file.save(service, choice)
        except TrialError as error:
            # One of these is the likeliest cause, and the rejected file no longer shows them.
            for difference in choice.differences:
                listener.warn(f"under Landlock, {difference}")
            rejected = policy_file.keep_rejected(service, choice)
            option = "" if rejected == service.policy else ", and pass it as --meta"
            remedy = f", so correct {rejected}{option}"
            raise _rolled_back(service, error, "under this policy", remedy) from error
        service.observations.unlink(missing_ok=True)
        _warn_of_plain_programs(read_service(store, unit.name), listener.warn)
        outcome = _outcome(store, unit.name, True)
        return replace(outcome, backup=backup, differences=choice.differences)


def learn(store: Store, unit: Unit, listener: Listener) -> Outcome:
    """Restarts the unit unconfined, with copies that report all that it uses."""
    with _locked_service(store, unit, listener.warn) as service:
        current, found = service.current, survey(service)
        logs_paths = not opens_sessions(found.programs)
        text = learning_text(policy_file.present_text(service), logs_paths)
        may_add_ptrace = bool(current and current.may_add_ptrace)
        wanted = _next_deployment(service, found, text)
        wanted = replace(wanted, learns=True, may_add_ptrace=may_add_ptrace)
        if unit.is_active and _runs_already(service, wanted):
            return _outcome(store, unit.name, update_drop_in(service))

        _build(service, wanted, found, listener)
        earlier = current if current and current.learns else None
        if not earlier:
            service.observations.unlink(missing_ok=True)
        # Learning is of no use to a stopped service, so it stays running.
        try:
            with on_trial(service, wanted, found.baseline, stays_running=True) as trial:
                test_start(trial, found.baseline)
                test_reload(trial, found.baseline)
                # The second start shows what a stop uses, which no later step could learn.
                test_start(trial, found.baseline)
        except TrialError as error:
            raise _rolled_back(service, error, "while it learns") from error
        drain(store)
        count = sum(1 for _ in events_in(service.observations, listener.warn))
        # What an earlier run has added since its own start came from clients.
        count = earlier.startup_events if earlier else count
        replace(service, current=replace(wanted, startup_events=count)).save()
        return _outcome(store, unit.name, True)
