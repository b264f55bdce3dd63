"""nginx's life under the kernel verifier. Each test starts where the one before it has ended."""

import json

import pytest

from tests.support.processes import eventually
from tests.system.services.host import SECRET
from tests.system.services.service import Unit
from tests.system.vm.host import (
    UPGRADE_ASC,
    assert_nginx_is_confined,
    assert_no_unit_failed,
    assert_untraced,
    await_refusal,
    daemon_status,
    fetch,
    loaded_lsms,
    virtual_host,
)


@pytest.fixture(scope="module")
def machine():
    with virtual_host(analysed=["/usr/sbin/nginx"]) as host:
        yield host.container


@pytest.fixture(scope="module")
def nginx(machine):
    # `systemctl enable` would also run update-rc.d and reload systemd, which is slow here.
    machine.check("ln -s /lib/systemd/system/nginx.service /etc/systemd/system/multi-user.*wants/")
    machine.check("systemctl start nginx")
    assert SECRET in fetch(machine, "/backups/secret")
    report = machine.check("asc service harden --meta nginx nginx")
    assert "by the kernel verifier, with no tracer" in report
    return Unit(machine, "nginx")


def upgrade_on_the_fly(nginx):
    """nginx executes its own file again, and the old master then hands over to the new one."""
    old = nginx.pids()
    nginx.container.check(f"kill -USR2 {(master := nginx.main_pid())}")
    has_started = "[ -s /run/nginx.pid.oldbin ] && pgrep --parent $(cat /run/nginx.pid)"
    eventually(lambda: nginx.container.run(has_started).status == 0)
    nginx.container.check(f"kill -QUIT {master}")
    eventually(lambda: not old & nginx.pids())
    assert nginx.show("ActiveState") == "active"


def test_the_package_starts_ascd_and_makes_no_key(machine):
    assert len(loaded_lsms(machine)) == 1
    assert daemon_status(machine)["admitted"] == 0
    machine.check("test ! -e /var/lib/asc/key")


def test_the_kernel_refuses_a_file_and_the_journal_says_why(machine, nginx):
    assert_nginx_is_confined(nginx)
    assert daemon_status(machine)["processes"] == len(nginx.pids())


@pytest.mark.slow
def test_the_commands_name_the_kernel(machine, nginx):
    processes = json.loads(machine.check("asc ps --json"))
    assert {process["pid"] for process in processes} == nginx.pids()
    assert {(p["back_end"], p["mode"], p["restart"]) for p in processes} == {
        ("kernel", "enforce", None)
    }
    status = machine.check("asc status")
    assert "current  enforce kernel   nginx.service (nginx)\n" in status
    assert "tracer" not in status
    assert "the kernel enforces deep rules, since ascd serves" in machine.check("asc doctor")
    assert "/var/backups/secret" in machine.check("asc why --unit nginx")


def test_nginx_upgrades_itself(nginx):
    upgrade_on_the_fly(nginx)
    assert_nginx_is_confined(nginx)


def test_asc_is_upgraded_to_another_lsm_while_nginx_runs(machine, nginx):
    pids, lsms, daemon = nginx.pids(), loaded_lsms(machine), daemon_status(machine)["pid"]
    print(machine.check(UPGRADE_ASC))
    assert daemon_status(machine)["pid"] != daemon
    assert loaded_lsms(machine) > lsms
    assert_nginx_is_confined(nginx)
    assert assert_untraced(nginx) == pids

    # The new master is bound by the older LSM, and asks the newer ascd.
    upgrade_on_the_fly(nginx)
    assert_nginx_is_confined(nginx)
    nginx.restart()
    assert_nginx_is_confined(nginx)
    eventually(lambda: not lsms & loaded_lsms(machine))


def test_nginx_is_confined_after_a_reboot(machine, nginx):
    machine.reboot()
    assert_no_unit_failed(machine)
    assert_nginx_is_confined(nginx)
    assert daemon_status(machine)["processes"] == len(nginx.pids())


@pytest.mark.slow
def test_a_kernel_without_the_lsm_leaves_nginx_to_the_tracer(machine, nginx):
    machine.reboot("lsm=landlock,yama")
    assert_no_unit_failed(machine)
    remedy = "boot with lsm=lockdown,capability,landlock,yama,bpf"
    assert remedy in machine.check("journalctl --boot --unit=ascd")
    assert remedy in machine.check("asc doctor")
    assert fetch(machine, "/welcome") == "welcome\n"
    nginx.skip_journal()
    assert "403 Forbidden" in fetch(machine, "/backups/secret")
    await_refusal(nginx, "/var/backups/secret")
    assert nginx.status(nginx.main_pid(), "TracerPid") != "0"

    machine.reboot()
    assert_nginx_is_confined(nginx)


@pytest.mark.slow
def test_a_removal_restores_nginx_and_unloads_the_lsm(machine, nginx):
    assert "no longer hardened" in machine.check("dpkg --remove asc")
    assert SECRET in fetch(machine, "/backups/secret")
    assert loaded_lsms(machine) == set()
    assert_no_unit_failed(machine)
