"""Services learn their policies under a kernel with the LSM, which then enforces them."""

import pytest

from tests.system.services.complaints import take_complaints
from tests.system.services.host import SECRET
from tests.system.vm.host import (
    assert_no_unit_failed,
    assert_untraced,
    await_refusal,
    virtual_host,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host():
    with virtual_host(analysed=["/usr/sbin/nginx", "/usr/bin/redis-server"]) as host:
        yield host


def assert_in_kernel(host, service):
    service.assert_works()
    assert take_complaints(host.container) == []
    assert {process["back_end"] for process in host.assert_confined(service)} == {"kernel"}
    assert_untraced(service)


def test_nginx(host):
    nginx = host.hardened("nginx")
    nginx.do_something_new()
    assert_in_kernel(host, nginx)
    assert SECRET in nginx.plain_answer
    assert "403 Forbidden" in nginx.ask_for_secret()
    await_refusal(nginx, "/var/backups/secret")
    take_complaints(host.container)


def test_redis_under_a_unit_that_forbids_ptrace(host):
    redis = host.hardened("redis-server")
    redis.do_something_new()
    assert_in_kernel(host, redis)
    assert "ptrace" not in redis.show("SystemCallFilter").split()


def test_both_come_up_after_a_reboot(host):
    services = [host.hardened(name) for name in ("nginx", "redis-server")]
    host.container.reboot()
    assert_no_unit_failed(host.container)
    for service in services:
        assert_in_kernel(host, service)
    host.assert_current()
