"""Serialises a policy as a sealed table."""

import json
from ctypes import c_uint32, sizeof
from dataclasses import asdict, astuple, replace
from enum import Enum

from policygen.errors import AscError
from policygen.policy import Grant, ObjectPolicy, Policy
from policygen.policy.recipe import Recipe
from policygen.policy.summary import runs_in_zone
from policygen.syscalls.operations import Family
from policygen.syscalls.sensitive import SENSITIVE
from rewriter import format as stored
from rewriter.format import Descriptor, Flag, Header, Object, ObjectKind, Rule, Seal, octets
from rewriter.keys import Keys
from rewriter.table.call_chains import pack_chains
from rewriter.table.checks import check_records, pool_fields
from rewriter.table.children import add_children_record
from rewriter.table.footprints import pack_footprint
from rewriter.table.load_checks import pack_load_checks
from rewriter.table.rules import RuleRecords, Strings, number_set
from rewriter.table.seal import sealed
from rewriter.table.services import add_service_record


class Mode(Enum):
    ENFORCE = Flag(0)
    AUDIT = Flag.AUDIT
    LEARN = Flag.AUDIT | Flag.LEARN

    @staticmethod
    def of(recipe: Recipe) -> "Mode":
        return Mode.LEARN if recipe.learns else Mode.AUDIT if recipe.audit else Mode.ENFORCE


def _flags(policy: Policy, mode: Mode, is_sealed: bool) -> Flag:
    wanted = {
        Flag.TRACER: bool(policy.tracer_reasons),
        Flag.DETOURS: policy.has_detours,
        Flag.ZONE: runs_in_zone(policy),
        Flag.KILL_DENIED: policy.kills_denied,
        Flag.NUMBERS_WHEN_STALE: policy.numbers_when_stale,
        Flag.FREQUENT_BY_NUMBER: policy.frequent_by_number,
        Flag.IO_URING: policy.allows_io_uring,
        Flag.PLUGINS: policy.allows_plugins,
        Flag.LOAD_CHECKS: bool(policy.load_checks),
        Flag.CHECKS_UPGRADES: bool(policy.load_checks) and policy.checks_upgrades,
        Flag.SERVICE: bool(policy.recipe.service_root),
        Flag.REDIRECTS: policy.redirects_execs,
        Flag.KEEP_SIGSYS: policy.keeps_sigsys,
        Flag.CALLERS: policy.rules.has_callers,
        Flag.KERNEL: mode == Mode.ENFORCE and not policy.kernel_obstacles,
        Flag.TRACER_BESIDE_KERNEL: bool(policy.tracer_reasons_beside_kernel),
        Flag.HOLDS: bool(policy.protection and policy.protection.holds_calls),
        Flag.SPECULATES: bool(policy.checks and policy.checks.speculates),
        Flag.EPOCHS: bool(policy.checks and policy.checks.replays),
        Flag.SCANS_OPENS: bool(policy.checks and policy.checks.scans_opens),
        Flag.PAGED: bool(policy.encryption and policy.encryption.resident_pages),
        Flag.NO_LATE_SITES: not is_sealed and not policy.tracer_reasons,
    }
    return Flag(mode.value | sum(flag for flag, is_set in wanted.items() if is_set))


def _notes(policy: Policy) -> bytes:
    """Returns the JSON that only Python reads back, such as the warnings and the call chains."""
    grants = (grant for item in policy.objects for grant in _in_order(item))
    notes = {
        "chains": pack_chains(policy.links, [grant.routes for grant in grants]),
        "warnings": policy.warnings,
        "tracer": policy.tracer_reasons,
        "kernel_obstacles": policy.kernel_obstacles,
        "tracer_beside_kernel": policy.tracer_reasons_beside_kernel,
        # In a file's own table, this key also shows that the file's runtime knows detours.
        "detour_obstacles": policy.detour_obstacles,
        # This key shows in the same way that the runtime knows load checks.
        "checks_loads": bool(policy.load_checks),
        # So does this one for `children`.
        "children": policy.children and asdict(policy.children),
        # And this one shows that the runtime takes its Landlock rules from a later seal.
        "own_signals": policy.rules.own_signals,
        # This one shows that it uses detours only where the kernel has taken the rules.
        "detours_beside_rules": True,
        "writable_code": policy.starts_with_writable_code,
        "denied": policy.denied,
        "plugins": policy.plugins,
        "open_cause": policy.open_cause,
        "recipe": policy.recipe.as_json(),
        "surroundings": policy.surroundings,
        "plugin_search": policy.plugin_search and asdict(policy.plugin_search),
        "rules": [astuple(note) for note in policy.rules.notes],
        "protection": policy.protection and asdict(replace(policy.protection, plan=None)),
        "encryption": policy.encryption and astuple(replace(policy.encryption, pages=())),
        "checks": policy.checks and astuple(policy.checks),
        "callers": policy.rules.caller_names,
        "functions": [{g.site: g.function for g in o.grants if g.function} for o in policy.objects],
    }
    return json.dumps(notes, sort_keys=True, separators=(",", ":")).encode()


def _number(grant: Grant) -> int:
    return stored.ANY_NUMBER if grant.number is None else grant.number


def _in_order(item: ObjectPolicy) -> list[Grant]:
    return sorted(item.grants, key=lambda grant: (grant.site, _number(grant)))


def _check_limits(policy: Policy) -> None:
    count = sum(len(item.grants) for item in policy.objects)
    if count > stored.MAX_DESCRIPTORS or len(policy.objects) > stored.MAX_OBJECTS:
        raise AscError(
            f"the policy has {count} descriptors in {len(policy.objects)} objects, and the limits "
            f"are {stored.MAX_DESCRIPTORS} and {stored.MAX_OBJECTS}",
            "list fewer `libraries`",
        )


def build_table(
    policy: Policy,
    mode: Mode,
    program_digest: bytes,
    keys: Keys | None,
    recording: int = 0,
    key_box: bytes = b"",
) -> bytes:
    """Returns the table, which is unsealed if `keys` is None.

    The table's size doesn't depend on `program_digest`. That matters, since the digest covers the
    size. `recording` is the offset of the `Recording` record, or zero.
    """
    _check_limits(policy)
    strings = Strings()
    strings.add("")
    if policy.load_checks:
        # Coming first puts these records at LOAD_CHECKS_OFFSET.
        strings.add_records(pack_load_checks(policy.load_checks, policy.objects))
    objects, descriptors, rules = bytearray(), list[bytes](), list[Rule]()
    for index, item in enumerate(policy.objects):
        digest = item.digest if index else program_digest
        kind = ObjectKind[item.role.name]
        paths = (
            (item.path, item.path.resolve()) if kind >= ObjectKind.STARTUP else [item.path.name] * 2
        )
        record = Object(octets(digest), item.code_shift % 2**64, *map(strings.add, paths), kind)
        if item.footprint:
            record.footprint = strings.add_records(pack_footprint(item.footprint))
        objects += record

        for grant in _in_order(item):
            own = [Rule(value, c.argument, c.bits) for c in grant.constraints for value in c.values]
            descriptor = Descriptor(grant.site, index, _number(grant), len(rules), len(own))
            descriptors.append(bytes(descriptor))
            rules += own

    deep, records = policy.rules, RuleRecords(policy, strings)
    sources = [strings.add(deep.sources.get(family, "")) for family in Family]
    signals = stored.SIGNALS if deep.own_signals else 0
    checks = check_records(policy.checks, strings)
    children = add_children_record(policy.children, strings) if policy.children else 0
    box = strings.add(key_box.hex())
    notes = strings.add(_notes(policy))
    if policy.recipe.service_root:
        add_service_record(policy.recipe, strings)
    header = Header(
        magic=stored.TABLE_MAGIC,
        version=stored.FORMAT_VERSION,
        flags=_flags(policy, mode, keys is not None),
        object_count=len(policy.objects),
        descriptor_count=len(descriptors),
        rule_count=len(rules),
        strings_size=len(strings.content),
        notes=notes,
        allowance_count=len(deep.allowances),
        move_count=len(deep.moves),
        span_count=len(records.spans),
        frame_count=len(records.frames),
        restricted=sum(deep.restricted) | signals,
        inspected=deep.inspected,
        # Landlock can't let a signal pass that it would refuse, as audit mode must.
        landlocked=int(deep.landlocked) | (signals if mode == Mode.ENFORCE else 0),
        connect_abi=deep.first_abis.get(Family.CONNECT, 0),
        bind_abi=deep.first_abis.get(Family.BIND, 0),
        closed=deep.closed,
        recording=recording,
        key_box=box,
        children=children,
        **pool_fields(policy.checks),
        restricted_at=(c_uint32 * stored.FAMILY_COUNT)(*sources),
        denied=number_set(frozenset(policy.denied)),
        tracked=number_set(deep.tracked),
        sensitive=number_set(SENSITIVE if recording else frozenset()),
    )
    parts = [bytes(header), bytes(objects), *descriptors, *map(bytes, rules), bytes(records)]
    body = b"".join([*parts, *checks, strings.content])
    if len(body) >= stored.MAX_TABLE_SIZE:
        raise AscError("the policy is larger than the limit of 16 MiB", "list fewer `libraries`")
    return sealed(bytes(sizeof(Seal)) + body, keys)
