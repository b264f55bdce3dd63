"""A program whose rules ascd takes runs in its zone, and its filter guards those rules."""

import json
import signal

import pytest

from asc.store.events import COLLECTOR_NAME
from tests.integration.rules.test_services import hardened_with, in_debians_layout
from tests.integration.zone.ruled import RULES
from tests.integration.zone.test_rules import (  # noqa: F401
    ruled,
    shared_ruled,
    test_a_descendant_gets_neither_memory_nor_the_key,
    test_a_descendant_has_its_own_rules_too,
    test_a_descendant_starts_where_code_may_not_be_writable,
    test_a_plain_child_is_bound_and_has_no_way_round,
    test_a_service_executes_its_new_versions_without_a_tracer,
    test_hardened_descendants_start_without_a_tracer_or_a_refusal,
    test_injected_code_is_still_killed,
    test_it_executes_denies_and_loads_without_a_tracer,
)
from tests.support.events import listening, waiting
from tests.support.processes import status_field
from tests.system.kernel.test_collector import IN_CGROUP

# ruff: noqa: F811


def test_a_call_that_would_get_round_the_rules_fails_unless_it_is_a_probe(ruled):
    steps = ("setns", "-1", "chroot", "/")
    assert ruled.answers(ruled.original, *steps) == "EBADF ok"
    assert ruled.answers(ruled.parent, *steps) == "EBADF EACCES"
    assert ruled.logged() == [("bypass", "chroot")]
    for child in (ruled.plain, ruled.child):
        assert ruled.answers(ruled.parent, "run", child, *steps) == "EBADF EACCES"


@pytest.mark.slow
def test_rules_that_kill_spare_a_descendants_start_but_not_a_bypass(ruled):
    parent = ruled.harden("killing", RULES + "on_violation: kill")
    assert ruled.answers(parent, "run", ruled.child, "iconv", "UTF-16") == "ok"
    for chain in ((), ("exec", ruled.plain)):
        assert ruled.lab.run(parent, *chain, "chroot", "/").status == -signal.SIGSYS
    assert ruled.logged() == [("bypass", "chroot")] * 2


def test_without_ascd_the_same_file_takes_the_tracer(ruled, daemon):
    daemon.stop()
    steps = ("read", ruled.secret, "run", ruled.child, "read", ruled.secret, "await", "-")
    with ruled.lab.start(ruled.parent, *steps) as process:
        assert [process.stdout.readline() for _ in range(2)] == ["EACCES\n"] * 2
        assert status_field(int(process.stdout.readline()), "TracerPid") != "0"


def test_a_program_can_execute_itself_while_ascd_is_down(ruled, daemon):
    steps = ("await", "-", "run", ruled.parent, "read", ruled.public, "read", ruled.secret)
    with ruled.lab.start(ruled.parent, *steps) as process:
        process.stdout.readline()
        daemon.stop()
        assert process.communicate()[0] == "ok\nEACCES\n"


def test_a_denial_reaches_the_collector_beside_a_rule_for_connect(ruled, daemon):
    lab, path = ruled.lab, daemon.store_path / COLLECTOR_NAME
    program = ruled.harden("service", RULES + '  - {call: connect, address: "127.0.0.1:9"}')
    lab.write("cgroup", "0::/system.slice/web.service\n")
    with listening(path) as collector:
        try:
            with lab.start(*IN_CGROUP, program, "getpgid", "-", "await", "-") as process:
                assert process.stdout.readline() == "EACCES\n"
                assert lab.events() == []
        finally:
            path.unlink()
        ((header, line, _),) = (datagram.split(b"\n") for datagram in waiting(collector))
    assert (header.split()[0], json.loads(line)["rule"]) == (b"web.service", "deny")


@pytest.mark.slow
def test_nginx_upgrades_itself_without_a_tracer(lab):
    script = """
    mkdir -p /etc/nginx /var/www /var/log/nginx /var/lib/nginx /var/private
    echo hello > /var/www/index.html; echo secret > /var/private/index.html
    echo 'user www-data; pid /run/nginx.pid; error_log /var/log/nginx/error.log; events {}
          http { server { listen 127.0.0.1:80; root /var/www;
          location /leak/ { alias /var/private/; } } }' > /etc/nginx/nginx.conf
    await() { until eval "$1"; do sleep 0.05; done; }
    status() { curl -s --noproxy '*' -o /dev/null -w '%{http_code} ' "$@"; }
    NGINX; await '[ -s /run/nginx.pid ]'; old=$(cat /run/nginx.pid)
    kill -USR2 $old; await '[ -e /run/nginx.pid.oldbin -a -s /run/nginx.pid ]'
    kill -QUIT $old; await '[ ! -e /run/nginx.pid.oldbin ]'
    status 127.0.0.1/; status 127.0.0.1/leak/
    grep TracerPid /proc/$(cat /run/nginx.pid)/status
    kill -QUIT $(cat /run/nginx.pid); await '[ ! -e /run/nginx.pid ]'
    """
    programs = hardened_with(lab, "nginx", "nginx")
    answers = [in_debians_layout(lab, script.replace("NGINX", str(path))) for path in programs]
    assert answers == ["200 200 TracerPid:\t0\n", "200 403 TracerPid:\t0\n"]
    assert [event["target"] for event in lab.events()] == ["/var/private/index.html"]
