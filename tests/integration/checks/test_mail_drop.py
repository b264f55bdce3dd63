"""Runs the mail drop sample under the real YARA and clamd scanners."""

import gzip
import os
import re
import shutil
import signal

import pytest

from benchmarks.harness import clamd as real
from benchmarks.harness.debian import debian_program
from policygen.errors import AscError
from tests.integration.checks.workdir import Workdir, assert_stopped, tree
from tests.support.paths import CHECKOUT
from tests.support.requirements import need
from tests.support.results import Result, assert_one_line, policy_of

SAMPLES = CHECKOUT / "samples/scans"
MARK = b"You have won the lottery"
GOOD, BAD = "Dear reader\n.\n", f"Hello!\n{MARK.decode()}\n.\n"
ACK = "250 delivered as new/1\n"


@pytest.fixture(scope="module")
def original(shared_lab):
    shutil.copy(SAMPLES / "mail_drop.yar", shared_lab.directory)
    return shared_lab.compile(SAMPLES / "mail_drop.c", name="mail_drop")


def clamd(directory, settings=""):
    try:
        debian_program("clamd")
    except FileNotFoundError:
        pytest.skip("needs Debian's clamav-daemon, which `make test` unpacks")
    return real.clamd(directory, {"Lottery.Scam": MARK}, settings)


def harden(lab, original, check, more="", name="hardened"):
    meta = f'checks: [{{{check}, when: close, path: "$LAB/*/work/tmp/*"}}]\n{more}'
    return lab.harden(original, meta, output=lab / name)


@pytest.fixture(params=["yara", "yarac", "clamd"])
def scanner(request, shared_lab, original):
    if request.param == "yara":
        yield "check: yara, rules: mail_drop.yar", "lottery_scam"
    elif request.param == "yarac":
        shared_lab.check(need("yarac"), "mail_drop.yar", "compiled")
        yield "check: yara, rules: compiled", "lottery_scam"
    else:
        with clamd(shared_lab / "clamd"):
            yield "check: clamd, socket: clamd/socket", "Lottery.Scam"


def test_a_flagged_message_is_not_acknowledged(shared_lab, original, scanner, user):
    check, finding = scanner
    plain, ahead, behind = (Workdir(shared_lab, user) for _ in range(3))
    assert plain.run(original, ".", input=GOOD + BAD + GOOD).out.count("250 ") == 3
    for workdir, more in ((ahead, ""), (behind, "speculate: false")):
        result = workdir.run(
            harden(shared_lab, original, check, more), ".", input=GOOD + BAD + GOOD
        )
        assert_stopped(result, "a check has flagged this file", finding, out=ACK)
        assert workdir.kept("flagged")["tmp/2"].read_text() == BAD.removesuffix(".\n")
    assert tree(ahead.work) == tree(behind.work)
    assert set(tree(ahead.work)) == {"index", "new", "new/1", "spool", "tmp"}
    assert (ahead / "index").read_text() == "new/1 12\n"


def test_clean_mail_is_delivered_as_before(shared_lab, original, scanner):
    plain, hardened = Workdir(shared_lab), Workdir(shared_lab)
    mail = GOOD * 30 + ".\n"
    result = hardened.run(harden(shared_lab, original, scanner[0]), ".", input=mail)
    assert result == plain.run(original, ".", input=mail)
    assert tree(hardened.work) == tree(plain.work)


def test_the_shipped_policy_and_its_explanation(lab, original):
    workdir = Workdir(lab.use_own_store())
    assert lab.asc("install", "--meta", SAMPLES / "mail_drop.yaml", original).status == 0
    assert_stopped(workdir.run(lab / "mail_drop.asc", ".", input=BAD), "mail_drop.yaml:3")
    (event,) = lab.events()
    assert (event["rule"], event["call"], event["finding"]) == ("flagged", "close", "lottery_scam")
    assert event["target"] == str(workdir / "tmp/1")
    why = lab.asc("why").out
    assert re.search(r"finding: +lottery_scam", why)
    assert f"moved the file to {lab.store.path}/quarantine/flagged-" in why
    assert "at close of /**/tmp/*" in lab.asc("show", "mail_drop.asc").out
    (shown,) = policy_of(lab / "mail_drop.asc")["checks"]["checks"]
    assert shown["with"] == [str(SAMPLES / "mail_drop.yar")]


def test_the_example_check_is_the_manuals(shared_lab, original):
    example = (SAMPLES / "no_programs.py").read_text()
    assert example in (CHECKOUT / "docs/guides/scanning.md").read_text()
    shutil.copy(SAMPLES / "no_programs.py", shared_lab.directory)
    hardened = harden(shared_lab, original, "check: command, run: ./no_programs.py")
    result = Workdir(shared_lab).run(hardened, ".", input=GOOD + "#!/bin/sh\n.\n")
    assert_stopped(result, "it is a program", out=ACK)


def test_each_of_several_checks_has_its_say(lab, original):
    for name in ("no_programs.py", "mail_drop.yar"):
        shutil.copy(SAMPLES / name, lab.directory)
    checks = (
        "checks:\n- {check: yara, rules: mail_drop.yar}\n- {check: command, run: ./no_programs.py}"
    )
    hardened = lab.harden(original, checks)
    for mail, line in ((BAD, "meta.yaml:3"), ("MZ\n.\n", "meta.yaml:4")):
        assert_stopped(Workdir(lab).run(hardened, ".", input=GOOD + mail), line, out=ACK)


def test_a_clamd_that_is_gone_or_hangs(lab, original):
    hardened = harden(lab, original, "check: clamd, socket: clamd/socket, timeout: 3")
    assert_one_line(Workdir(lab).run(hardened, ".", input=GOOD), 126, "can't reach clamd")
    for how, finding in ((signal.SIGKILL, "can't reach clamd"), (signal.SIGSTOP, "`timeout`")):
        workdir = Workdir(lab)
        with clamd(lab / "clamd") as server, workdir.start(hardened, ".", bufsize=1) as process:
            process.stdin.write(GOOD)
            assert process.stdout.readline() == ACK
            server.send_signal(how)
            if how == signal.SIGKILL:
                server.wait()
            process.stdin.write(GOOD)
            assert_stopped(workdir.finish(process), finding)
        assert not (workdir / "new/2").exists()


@pytest.fixture(scope="module")
def scanned_head(shared_lab):
    return shared_lab.harden(
        shared_lab.directory / shutil.copy(need("head"), shared_lab.directory),
        'checks: [{check: clamd, socket: clamd/socket, when: open, path: "$LAB/*.mail"}]',
    )


@pytest.mark.parametrize(
    ("settings", "limit", "finding"),
    [
        ("MaxFileSize 1M", 1 << 20, "without reading them"),
        ("MaxScanSize 1M", 1 << 20, "without reading them"),
        ("MaxFileSize 65M", 65 << 20, "without reading them"),
        ("MaxFileSize 1M\nAlertExceedsMax yes", 1 << 20, "Heuristics.Limits.Exceeded"),
    ],
)
def test_a_file_that_is_too_large_for_clamd_does_not_pass(
    shared_lab, scanned_head, settings, limit, finding
):
    def run(program, content, size):
        os.truncate(shared_lab.write("a.mail", content), size)
        return shared_lab.run(program, "-c5", "a.mail")

    with clamd(shared_lab / "clamd", settings):
        for size in (5, 6, limit - 4096):
            assert run(scanned_head, GOOD, size) == Result(0, GOOD[:5], "")
        assert_stopped(run(scanned_head, BAD, limit + 1), finding)
    assert run(shared_lab / "head", BAD, limit + 1).out == BAD[:5]


def test_debians_gzip_under_clamd(lab):
    hardened = lab.harden(
        lab.directory / shutil.copy(need("gzip"), lab.directory),
        'checks: [{check: clamd, socket: clamd/socket, when: open, path: "$LAB/*.gz"}]',
    )
    (lab / "good.gz").write_bytes(gzip.compress(b"Dear reader\n" * 9))
    (lab / "bad.gz").write_bytes(gzip.compress(BAD.encode() * 9))
    with clamd(lab / "clamd"):
        assert lab.same(lab / "gzip", hardened, "-dc", "good.gz") == "Dear reader\n" * 9
        assert lab.check(lab / "gzip", "-dc", "bad.gz") == BAD * 9
        assert_stopped(lab.run(hardened, "-dc", "bad.gz"), "Lottery.Scam")


@pytest.mark.usefixtures("root")
def test_rules_and_sockets_may_lie_where_the_workers_user_has_no_way(lab, original):
    (lab / "private").mkdir(mode=0o700)
    shutil.copy(SAMPLES / "mail_drop.yar", lab / "private")
    with clamd(lab / "private/clamd"):
        for check in ("yara, rules: private/mail_drop.yar", "clamd, socket: private/clamd/socket"):
            hardened = harden(lab, original, f"check: {check}")
            assert_stopped(Workdir(lab).run(hardened, ".", input=GOOD + BAD), "flagged", out=ACK)


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ("rule a {\n condition: $b }", r"rules.yar:2: undefined string"),
        ("// none", "holds no rule"),
        ("YARA and then nonsense", "is damaged"),
        (None, "can't read .*rules.yar: No such file"),
    ],
)
def test_bad_rules_fail_the_install(lab, original, rules, phrase):
    if rules:
        lab.write("rules.yar", rules)
    with pytest.raises(AscError, match=f"meta.yaml:2: .*{phrase}"):
        harden(lab, original, "check: yara, rules: rules.yar")
    assert not (lab / "hardened").exists()
