"""Landlock confines nginx and redis to their directories and ports, with no tracer."""

import json

from tests.support.processes import eventually
from tests.system.services.cases import for_services
from tests.system.services.complaints import take_complaints
from tests.system.services.host import SECRET

ANOTHER_PORT = "server { listen 127.0.0.1:8099; }"


def assert_untraced(host, service):
    assert {process["back_end"] for process in host.assert_confined(service)} == {"landlock"}
    assert {service.status(pid, "TracerPid") for pid in service.pids()} == {"0"}


def serves_another_port(host):
    file, container = "/etc/nginx/conf.d/port.conf", host.container
    (container / file).write_text(ANOTHER_PORT)
    tested = container.run("systemctl restart nginx && curl -sS http://127.0.0.1:8099")
    container.check(f"rm {file}; systemctl reset-failed nginx; systemctl restart nginx")
    return tested.status == 0


@for_services("nginx")
def test_landlock_is_offered_with_its_differences_and_can_be_taken(host, name):
    service = host.plain(name)
    assert serves_another_port(host)
    service.harden(learns=True)
    (report,) = json.loads(service.asc("harden --json"))
    assert report["back_end"] == "tracer"
    assert any("/run/nginx.pid" in difference for difference in report["landlock_offer"])

    (taken,) = json.loads(service.asc("harden --json --landlock"))
    assert (taken["back_end"], taken["differences"]) == ("landlock", report["landlock_offer"])
    assert "already hardened" in service.asc("harden --landlock")
    service.do_something_new()
    host.assert_healthy(service)
    assert_untraced(host, service)
    assert SECRET in service.plain_answer
    assert "403 Forbidden" in service.ask_for_secret()
    assert not serves_another_port(host)

    old = service.main_pid()
    host.container.check("/etc/init.d/nginx upgrade")
    eventually(lambda: service.main_pid() not in (0, old))
    assert_untraced(host, service)
    assert "403 Forbidden" in service.ask_for_secret()
    take_complaints(host.container)
    service.undo()


def redis_escapes(container):
    """Returns whether redis can listen on another port, and whether it can save in /dev/shm."""
    listens = "OK" in container.run("redis-cli config set port 6399").out
    container.run("redis-cli -p 6399 config set port 6379")
    container.check("redis-cli config set dir /dev/shm")
    saves = "OK" in container.run("redis-cli save").out
    container.check("redis-cli config set dir /var/lib/redis; rm -f /dev/shm/dump.rdb")
    return listens, saves


@for_services("redis-server")
def test_redis_is_confined_under_its_stock_unit(host, name):
    service, container = host.plain(name), host.container
    container.check("echo enable-protected-configs local >>/etc/redis/redis.conf")
    service.restart()
    assert redis_escapes(container) == (True, True)
    service.harden(learns=True)
    assert_untraced(host, service)
    assert "ptrace" not in container.check(f"systemctl cat {service.unit}")
    assert redis_escapes(container) == (False, False)
    container.check("redis-cli save")
