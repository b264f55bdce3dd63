"""A policy as a sealed table. kernel-verifier/mac.c checks the same tags."""

import json
import os
import struct
from ctypes import Array, c_uint8

from policygen.errors import AscError
from policygen.policy import Grant, Policy
from rewriter import format as stored
from rewriter.format import Descriptor, Flag, Header, Object, ObjectKind, Rule
from rewriter.keys import Keys


def octets(content: bytes) -> "Array[c_uint8]":
    return (c_uint8 * len(content)).from_buffer_copy(content)


def _flags(policy: Policy, audit: bool) -> Flag:
    wanted = {
        Flag.AUDIT: audit,
        Flag.TRACER: bool(policy.tracer_reasons),
        Flag.KILL_DENIED: policy.kills_denied,
        Flag.PLUGINS: policy.allows_plugins,
        Flag.KEEP_SIGSYS: policy.keeps_sigsys,
    }
    return Flag(sum(flag for flag, is_set in wanted.items() if is_set))


def _notes(policy: Policy) -> bytes:
    notes = {
        "warnings": policy.warnings,
        "tracer": policy.tracer_reasons,
        "denied": policy.denied,
        "functions": [{g.site: g.function for g in o.grants if g.function} for o in policy.objects],
    }
    return json.dumps(notes, sort_keys=True, separators=(",", ":")).encode()


def _number(grant: Grant) -> int:
    return stored.ANY_NUMBER if grant.number is None else grant.number


def _check_limits(policy: Policy) -> None:
    count = sum(len(item.grants) for item in policy.objects)
    if count > stored.MAX_DESCRIPTORS or len(policy.objects) > stored.MAX_OBJECTS:
        raise AscError(
            f"the policy has {count} descriptors in {len(policy.objects)} objects, and the limits "
            f"are {stored.MAX_DESCRIPTORS} and {stored.MAX_OBJECTS}",
            "list fewer `libraries`",
        )


def build_table(policy: Policy, audit: bool, program_digest: bytes, keys: Keys) -> bytes:
    """Its size doesn't depend on the digest, which in turn covers that size."""
    _check_limits(policy)
    strings = bytearray(_notes(policy) + b"\0")
    objects, descriptors, rules = bytearray(), list[bytes](), list[Rule]()
    for index, item in enumerate(policy.objects):
        digest = item.digest if index else program_digest
        kind = ObjectKind[item.role.name]
        paths = (
            (item.path, item.path.resolve()) if kind >= ObjectKind.STARTUP else [item.path.name] * 2
        )
        path, real_path = (os.fsencode(path) + b"\0" for path in paths)
        offsets = (len(strings), len(strings) + len(path))
        objects += Object(octets(digest), item.code_shift % 2**64, *offsets, kind)
        strings += path + real_path

        for grant in sorted(item.grants, key=lambda grant: (grant.site, _number(grant))):
            own = [Rule(value, c.argument, c.bits) for c in grant.constraints for value in c.values]
            descriptor = Descriptor(grant.site, index, _number(grant), len(rules), len(own))
            fields = bytes(descriptor)[: Descriptor.tag.offset]
            position = struct.pack("<I", len(descriptors))
            context = (stored.DESCRIPTOR_LABEL, position, program_digest, digest)
            descriptors.append(fields + keys.tag(*context, fields, *map(bytes, own)))
            rules += own

    denied = sum(1 << number for number in policy.denied)
    header = Header(
        magic=stored.TABLE_MAGIC,
        version=stored.FORMAT_VERSION,
        flags=_flags(policy, audit),
        object_count=len(policy.objects),
        descriptor_count=len(descriptors),
        rule_count=len(rules),
        strings_size=len(strings),
        public_key=octets(keys.public),
        denied=octets(denied.to_bytes(stored.NUMBER_COUNT // 8, "little")),
    )
    body = b"".join([bytes(header), objects, *descriptors, *map(bytes, rules), strings])
    if len(body) >= stored.MAX_TABLE_SIZE:
        raise AscError("the policy is larger than the limit of 16 MiB", "list fewer `libraries`")
    signature = keys.sign(body)
    return signature + keys.tag(stored.HEADER_LABEL, signature, body) + body
