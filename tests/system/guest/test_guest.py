import io
import os
import subprocess

import pytest

from tests.support import MUST_RUN
from tests.support.paths import CHECKOUT
from tests.support.requirements import need
from tests.system.guest.errors import GuestError
from tests.system.guest.kernels import Kernel
from tests.system.guest.run import run_in_guest

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _tools():
    need("qemu-system-x86_64"), need("apt-get")
    if subprocess.run([need("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true"]).returncode:
        pytest.skip("needs namespaces")


def test_output_and_status_come_back_and_no_file_changes():
    out, err, probe = io.BytesIO(), io.BytesIO(), CHECKOUT / "build/written-by-a-guest"
    script = f"pwd; echo ${MUST_RUN}; "
    script += 'mount -o remount,rw /; mount -o remount,rw,bind "$PWD" 2>&-; touch "$0"; exit 3'
    assert run_in_guest(["sh", "-c", script, probe], timeout=200, stdout=out, stderr=err) == 3
    assert out.getvalue().decode() == f"{CHECKOUT}\n{os.environ.get(MUST_RUN, '')}\n"
    assert b"Read-only file system" in err.getvalue()
    assert not probe.exists()


def test_a_guest_that_cannot_boot_is_an_error(lab):
    lab.write("boot/vmlinuz-broken", "not a kernel")
    with pytest.raises(GuestError, match=r"(?s)ended without a status.*qemu"):
        run_in_guest(["true"], Kernel(lab.directory), timeout=60)
