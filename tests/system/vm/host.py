"""A virtual machine with asc's package, and the questions that several tests ask of it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.lab import Lab
from tests.support.processes import eventually
from tests.system.distributions.own_package import current_package, write_later_package
from tests.system.guest.kernels import debian_kernel
from tests.system.services.host import SECRET, Host
from tests.system.services.service import Unit
from tests.system.vm.disk import bootable_root, unpack, write_disk
from tests.system.vm.machine import Machine, booted

# The shipped policy allows only the standard ports.
_SITE = "server { listen 127.0.0.1:80; root /var/www/html; location /backups { root /var; } }\n"
UPGRADE_ASC = "dpkg --install later.deb 2>&1"


@contextmanager
def virtual_host(
    analysed: Sequence[str] = (), kernel: str = "6.1", package: Path | None = None
) -> Iterator[Host]:
    """Boots a machine and configures asc there. `UPGRADE_ASC` then installs a later version."""
    directory = Lab().directory
    system = bootable_root(directory)
    # This only changes files, which is quicker before the boot.
    host = Host(system, "small")
    (system / "/etc/nginx/conf.d/site.conf").write_text(_SITE)
    (system / "/var/www/html/welcome").write_text("welcome\n")
    unpack(system, package or current_package())
    write_later_package(system / "/root/later.deb")
    with booted(write_disk(system, analysed), debian_kernel(kernel)) as machine:
        print(machine.check("dpkg --configure asc 2>&1"))
        host.container = machine
        yield host


def loaded_lsms(machine: Machine) -> set[str]:
    return set(machine.check("find /sys/fs/bpf -path '*/asc/*/*' -prune").split())


def daemon_status(machine: Machine) -> dict:
    return json.loads(machine.check("ascd --status"))


def assert_no_unit_failed(machine: Machine) -> None:
    assert machine.check("systemctl list-units --failed --no-legend") == ""


def assert_untraced(service: Unit) -> set[int]:
    """Each of its processes has a filter, and none is asc's or has a tracer. Returns their pids."""
    pids = service.pids()
    statuses = service.container.check(f"cd /proc; cat {' '.join(f'{p}/status' for p in pids)}")
    assert set(re.findall(r"^TracerPid:\t(.*)", statuses, re.M)) == {"0"}
    assert set(re.findall(r"^Seccomp:\t(.*)", statuses, re.M)) == {"2"}
    assert not re.search(r"^Name:\tasc-", statuses, re.M)
    return pids


def await_refusal(service: Unit, path: str) -> str:
    """Returns the journal's line, which the collector writes after the call has failed."""
    return eventually(lambda: re.search(f".*denied open.*{path}.*", service.journal()))[0]


def fetch(machine: Machine, path: str) -> str:
    return machine.check(f"curl -sS http://127.0.0.1{path}")


def assert_nginx_is_confined(nginx: Unit) -> None:
    """It serves its own files with no tracer, and the journal explains a forbidden one."""
    nginx.skip_journal()
    assert fetch(nginx.container, "/welcome") == "welcome\n"
    answer = fetch(nginx.container, "/backups/secret")
    assert SECRET not in answer
    assert "403 Forbidden" in answer
    assert "/etc/asc/nginx.yaml" in await_refusal(nginx, "/var/backups/secret")
    assert_untraced(nginx)
