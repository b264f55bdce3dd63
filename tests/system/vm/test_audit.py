"""What Landlock refuses to redis under its stock unit reaches that unit's journal."""

import json
import re

import pytest

from tests.support.processes import eventually
from tests.system.guest.kernels import BACKPORTS
from tests.system.vm.host import assert_no_unit_failed, assert_untraced, virtual_host

TURN_AUDITING_ON = "echo Audit=yes >>/etc/systemd/journald.conf; systemctl restart systemd-journald"


def await_line(service, pattern):
    return eventually(lambda: re.search(f".*{pattern}.*", service.journal()))[0]


@pytest.mark.slow
def test_redis_and_its_forked_children():
    with virtual_host(analysed=["/usr/bin/redis-server"], kernel=BACKPORTS) as host:
        machine, redis = host.container, host.plain("redis-server")
        machine.check("echo enable-protected-configs local >>/etc/redis/redis.conf")
        redis.restart()
        assert machine.check("redis-cli config set dir /dev/shm; redis-cli save") == "OK\nOK\n"
        redis.asc("harden --meta redis --landlock")
        assert_untraced(redis)

        machine.check(TURN_AUDITING_ON)

        # The child that saves is gone before the collector looks for it.
        machine.check("redis-cli config set dir /dev/shm; redis-cli bgsave")
        line = await_line(redis, re.escape('denied openat("/dev/shm", write, subtree)'))
        assert "/etc/asc/redis-server.yaml" in line
        assert f"[{redis.main_pid()}]" not in line

        # The kernel doesn't tell the next collector whose domain this is.
        machine.check("systemctl stop asc-journal.service; redis-cli config set port 6399")
        await_line(redis, r"denied bind\(.*:6399")

        why = machine.check("asc why --unit redis-server")
        assert '- {call: bind, address: "*:6399"}' in why
        events = json.loads(machine.check("asc log --json"))
        assert {(e["unit"], e["user"]) for e in events} == {("redis-server.service", "redis")}
        learned = machine.check("asc learn --meta /etc/asc/redis-server.yaml --from-log")
        assert '# - {call: open, path: "/dev/shm/**", access: write}' in learned
        assert_no_unit_failed(machine)
