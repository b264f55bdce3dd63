"""Rendering a profile for an OCI runtime."""

import errno
import json

from asc.export.oci import render
from asc.export.profile import ANY_VALUES, Argument, Profile

REFUSED = {"syncfs": errno.EACCES, "reboot": None}
FAILS = {"names": ["syncfs"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.EACCES}


def test_a_list_of_allowed_calls_masks_narrow_arguments():
    allowed = {"read": ANY_VALUES, "socket": ((Argument(0, 32, 1), Argument(1, 64, 2)),)}
    document = json.loads(render(Profile(allowed, REFUSED, [], []), []))
    comparisons = [
        {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0xFFFFFFFF, "valueTwo": 1},
        {"index": 1, "op": "SCMP_CMP_EQ", "value": 2},
    ]
    assert document["defaultAction"] == "SCMP_ACT_KILL_PROCESS"
    assert document["syscalls"] == [
        {"names": ["read"], "action": "SCMP_ACT_ALLOW"},
        {"names": ["socket"], "action": "SCMP_ACT_ALLOW", "args": comparisons},
        FAILS,
    ]


def test_a_profile_that_allows_other_calls_lists_those_that_kill():
    document = json.loads(render(Profile({}, REFUSED, [], [], allows_others=True), []))
    assert document["defaultAction"] == "SCMP_ACT_ALLOW"
    assert document["syscalls"] == [FAILS, {"names": ["reboot"], "action": "SCMP_ACT_KILL_PROCESS"}]
