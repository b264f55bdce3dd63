"""ascd sends a service's refusals to the collector, with the refused process's unit and user."""

import json

from asc.store.events import COLLECTOR_NAME
from tests.support.events import listening, waiting
from tests.support.paths import CHECKOUT
from tests.support.processes import NOBODY
from tests.system.kernel.clients import ONE_FILE, READER, ask

# The guest has no systemd. The made-up file goes away with the process.
IN_CGROUP = ("sh", "-ec", 'mount --bind cgroup /proc/$$/cgroup; exec "$0" "$@"')


def test_only_a_services_refusal_goes_to_the_collector(lab, daemon):
    meta = 'allow: [{call: open, path: "/usr/**"}]'
    original, hardened = lab.pair(CHECKOUT / "tests/programs/worker.c", meta=meta)
    steps = ("become", str(NOBODY), "open", "/etc/shells", "await", "-")
    assert lab.check(original, *steps) == ""
    path = daemon.store_path / COLLECTOR_NAME

    def refuse_in(cgroup):
        lab.clear_log()
        lab.write("cgroup", f"0::/{cgroup}\n")
        with lab.start(*IN_CGROUP, hardened, *steps) as process:
            assert process.stdout.readline() == "can't open\n"
            return [event["target"] for event in lab.events()]

    with listening(path) as collector:
        try:
            assert refuse_in("user.slice/session-1.scope") == ["/etc/shells"]
            assert refuse_in("system.slice/web.service") == []
        finally:
            path.unlink()
        ((header, line, _),) = (datagram.split(b"\n") for datagram in waiting(collector))
    assert (header.decode(), json.loads(line)["target"]) == (f"web.service {NOBODY}", "/etc/shells")
    assert refuse_in("system.slice/web.service") == ["/etc/shells"]


def test_the_refusal_of_a_process_that_is_gone_has_its_unit(lab, daemon):
    original, hardened = lab.pair(READER, meta=ONE_FILE)
    lab.write("cgroup", "0::/system.slice/web.service\n")
    assert lab.check(original, "cgroup") == "1"
    path = daemon.store_path / COLLECTOR_NAME
    with listening(path) as collector:
        try:
            with lab.start(*IN_CGROUP, hardened) as reader:
                assert ask(reader, "nothing") == "0"
                daemon.stop()
                assert ask(reader, "cgroup") == "0"
            daemon.start()
            assert lab.events() == []
        finally:
            path.unlink()
        assert [datagram.split(b"\n")[0] for datagram in waiting(collector)] == [b"web.service 0"]
