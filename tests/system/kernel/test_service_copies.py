"""A service copy under the kernel verifier starts its new version under its own rules."""

import errno

import pytest

from tests.integration.services.deployment import RULES, Deployment
from tests.support.paths import ASC
from tests.system.guest import SLOWDOWN
from tests.system.guest.host import warm_analysis_cache


@pytest.mark.slow
@pytest.mark.timeout(600 * SLOWDOWN)
@pytest.mark.parametrize(
    "exec_rule",
    ["children: []", '  - {call: exec, path: "$LAB/bin/daemon"}'],
    ids=["zone", "traced"],
)
def test_a_running_service_executes_its_new_versions(lab, exec_rule):
    deployment = Deployment(lab.use_own_store())
    # A pattern might match scripts, which only the tracer can pin.
    meta = RULES.replace('  - {call: exec, path: "$LAB/bin/**"}\n', "") + exec_rule
    program = deployment.package()
    install = (ASC, "install", "--meta", lab.meta(meta), program)
    warm_analysis_cache(lab, install)
    copy = deployment.harden(program, meta)
    with deployment.helper() as serve, deployment.start(copy) as daemon:
        daemon.greeting()
        # A process has room for four bindings.
        for version in range(2, 7):
            deployment.package(version=version)
            warm_analysis_cache(lab, install)
            daemon.send("execve", program)
            serve()
            assert daemon.greeting()[:2] == (str(copy), str(version))
        assert daemon.send("execve", program).greeting()[:2] == (str(copy), "6")
        assert lab.events() == []
        assert daemon.ask("open", lab / "public") == (0, 0)
        assert daemon.ask("open", lab / "secret") == (-1, errno.EACCES)
    assert [event["target"] for event in lab.events()] == [str(lab / "secret")]
