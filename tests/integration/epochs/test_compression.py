"""The taint log is compressed without changing its meaning."""

from pathlib import Path

import pytest

from tests.integration.checks.workdir import assert_stopped
from tests.integration.epochs.modes import PROGRAMS, TAINT, harden, run_with_statistics
from tests.support.paths import CHECKOUT
from tests.support.requirements import need

LOGS = 500


@pytest.mark.slow
def test_summaries_give_the_same_taint_and_alarms_as_their_records(lab):
    translator = CHECKOUT / "monitor/programs/translator"
    parts = [translator / f"taint/{name}.c" for name in ("compress", "graph", "merge", "record")]
    options = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    includes = [f"-I{CHECKOUT}/monitor", f"-I{CHECKOUT}/kernel-verifier"]
    lab.check(need("clang"), *options, *includes, PROGRAMS / "compression.c", *parts, "-o", "test")
    with_alarms = int(lab.check(lab / "test", str(LOGS)))
    assert LOGS / 10 < with_alarms < LOGS * 9 / 10


def test_the_log_of_bzip2_shrinks_to_a_sixth(lab):
    lab.write("text", "".join(path.read_text() for path in sorted(CHECKOUT.glob("docs/*/*.md"))))
    _, statistics = run_with_statistics(
        lab, harden(lab, Path(need("bzip2")), TAINT, mode="logged"), "text"
    )
    assert statistics["log_bytes"] >= 6 * statistics["compressed_bytes"] > 0


def test_a_clone_leaves_its_log_with_all_the_taint_once_it_has_its_turn(lab):
    source = """
    #include "busy.h"
    static void target(void) { SAY("called"); }
    int main(int count, char **arguments) {
        int ends[2];
        volatile long links[2] = {(long)target, (long)target};
        pipe(ends), write(ends[1], (void *)links, 8);
        read(ends[0], (void *)links, count > 1 ? 8 : 0);
        for (int round = 0; round < 100; round++)
            links[~round & 1] = links[round & 1], links[round & 1] = 0, keep_busy(1);
        ((void (*)(void))links[0])();
    }
    """
    hardened = harden(lab, original := lab.compile(source), TAINT, more="epoch: 5")
    out, statistics = run_with_statistics(lab, hardened)
    assert (out, statistics["log_bytes"] > 0) == (lab.check(original, "tainted"), True)
    assert_stopped(lab.run(hardened, "tainted"), "input has decided")
