"""ascd gives other users' processes their pages, and only theirs."""

import struct

import pytest

from policygen.policy.encryption import Encryption
from tests.support.processes import NOBODY, mappings
from tests.support.results import assert_one_line
from tests.system.kernel.clients import ONE_FILE, READER, ask, connect, refusal

FORKING = READER.replace("    for (int i", "    if (fork()) return wait(NULL) < 0;\n    for (int i")
WANTS_KEY = 1


@pytest.mark.parametrize("limit", [0, 4])
def test_another_user_runs_it_only_with_ascd(lab, daemon, limit):
    original, paths = lab.compile(FORKING), (lab.write("ok/file", ""), lab.write("other", ""))
    encrypted = lab.harden(original, ONE_FILE, encryption=Encryption(limit))
    assert lab.check(original, *paths, user=NOBODY) == "11"
    assert lab.check(encrypted, *paths, user=NOBODY) == "10"
    assert lab.check(encrypted, *paths) == "10"
    daemon.stop()
    assert_one_line(lab.run(encrypted, *paths, user=NOBODY), 126, "no ascd")


def test_there_is_no_key_for_a_process_that_is_not_such_a_program(lab, daemon):
    hardened = lab.harden(lab.compile(READER), ONE_FILE)
    with lab.start(hardened) as reader:
        assert ask(reader, "nothing") == "0"
        preamble = max(
            extent.start
            for extent, _, _, name, fields in mappings(reader.pid)
            if name == str(hardened) and "ex" in fields["VmFlags"]
        )
        for address, phrase in ((preamble, "no key for its pages"), (0x1000, "can't inspect")):
            client, ticket = connect(daemon)
            with client:
                fields = struct.pack("<Ii3Q", 1, reader.pid, address, WANTS_KEY, 0)
                client.send(fields + ticket + struct.pack("<q", -1))
                assert phrase in refusal(client)
