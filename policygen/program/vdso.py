"""Grants the calls that the vDSO may fall back to. The verifier finds its sites at each start."""

from pathlib import Path

from policygen.policy import Grant, ObjectPolicy, Role
from policygen.program.glibc_features import known_glibc
from policygen.program.grants import Grants
from policygen.program.loading import Loading
from policygen.program.modules import ProcessImage
from policygen.syscalls.table import with_trait

# Code that looks up the vDSO's functions must contain their names or their version.
_MARKS = (b"__vdso_", b"LINUX_2.6", b"linux-vdso")


def vdso_policy(image: ProcessImage, grants: Grants, loading: Loading) -> ObjectPolicy:
    numbers = with_trait("vdso")
    libc = known_glibc(image)
    others = (module for module in image.modules if module not in (libc, image.loader))
    is_only_for_libc = libc and not any(mark in m.elf.data for m in others for mark in _MARKS)
    # Beside each of its uses of the vDSO, glibc has a site of its own for the same call.
    if is_only_for_libc and not loading.allows_plugins:
        numbers &= {grant.number for own in grants.by_module.values() for grant in own}
    granted = tuple(Grant(0, number) for number in sorted(numbers))
    return ObjectPolicy(Path("[vdso]"), Role.VDSO, bytes(32), 0, granted)
