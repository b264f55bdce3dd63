from pathlib import Path

from tests.epochs.modes import PROGRAMS, TAINT, harden, run_with_figures
from tests.support import CHECKOUT, need

LOGS = 500


def test_summaries_give_the_same_taint_and_alarms_as_their_records(lab):
    translator = CHECKOUT / "monitor/translator"
    parts = [translator / f"taint/{name}.c" for name in ("compress", "graph", "merge", "record")]
    options = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    includes = [f"-I{translator}", f"-I{CHECKOUT}/kernel-verifier"]
    lab.check(need("clang"), *options, *includes, PROGRAMS / "compression.c", *parts, "-o", "test")
    with_alarms = int(lab.check(lab / "test", str(LOGS)))
    assert LOGS / 10 < with_alarms < LOGS * 9 / 10


def test_the_log_of_bzip2_shrinks_to_a_sixth(lab):
    lab.write("text", "".join(path.read_text() for path in sorted(CHECKOUT.glob("docs/*.md"))))
    _, figures = run_with_figures(lab, harden(lab, Path(need("bzip2")), TAINT), "text")
    assert figures["log_bytes"] >= 6 * figures["compressed_bytes"] > 0
