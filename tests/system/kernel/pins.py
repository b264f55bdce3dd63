"""Looks at the LSMs that are pinned for a store."""

import hashlib
import os
from contextlib import contextmanager
from pathlib import Path

from tests.support.lab import Lab
from tests.support.paths import CHECKOUT

# Counts one more user, or one less, for each policy, and gives an empty one a table of no bytes.
_OCCUPY = """
#include <bpf/bpf.h>
#include "lsm/memory.h"
int main(int count, char **a) {
    struct asc_lsm_memory *memory =
        mmap(0, ASC_LSM_MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_obj_get(a[1]), 0);
    for (int i = 0; i < ASC_LSM_POLICIES; i++) {
        struct asc_lsm_policy *policy = &memory->policies[i];
        policy->users += atoi(a[2]);
        if (!policy->table.seal)
            policy->table = (struct asc_table){.seal = (void *)sizeof *memory};
    }
}
"""


def lsms_of(daemon):
    name = hashlib.blake2b(os.fsencode(daemon.store_path), digest_size=16).hexdigest()
    return sorted(Path("/sys/fs/bpf/asc", name).iterdir())


@contextmanager
def full_table_of_policies(daemon):
    """Hardening and starting 256 programs would take too long under emulation."""
    lab, (lsm,) = Lab(), lsms_of(daemon)
    includes = (f"-I{CHECKOUT / name}" for name in ("kernel-verifier", "build/generated"))
    occupy = lab.compile(_OCCUPY, *includes, "-lbpf")
    lab.check(occupy, lsm / "map-memory", "1")
    try:
        yield
    finally:
        lab.check(occupy, lsm / "map-memory", "-1")
