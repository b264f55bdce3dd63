"""Correct programs keep working, whatever they learn from the kernel and the processor."""

import re
import signal
import time

import pytest

from tests.integration.epochs.modes import PROGRAMS, SECRET, TAINT, harden
from tests.support.processes import eventually, status_field
from tests.support.results import Result

SCENARIOS = re.findall(r"SCENARIO\((?!name)(\w+)\)", (PROGRAMS / "correct_scenarios.c").read_text())


@pytest.fixture(scope="module")
def original(shared_lab):
    return shared_lab.compile(PROGRAMS / "correct_scenarios.c", "-D_GNU_SOURCE", "-lm")


@pytest.fixture(scope="module")
def hardened(shared_lab, original, mode):
    return harden(shared_lab, original, SECRET, TAINT, mode=mode, more="epoch: 2")


@pytest.mark.quick_cases("parallel", "-timer", "-heap", "-children")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_correct_program_behaves_as_before(shared_lab, original, hardened, scenario):
    assert shared_lab.same(original, hardened, scenario)


@pytest.mark.quick_cases("musl")
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_static_program_sets_itself_up_under_the_checks(lab, compiler):
    source = """
    #include <stdio.h>
    #include <time.h>
    __thread long seconds;
    int main(void) { seconds = time(NULL); printf("%d\\n", seconds > 0); }
    """
    original = lab.compile(source, "-static", compiler=compiler)
    assert lab.same(original, harden(lab, original, SECRET, TAINT)) == "1\n"


@pytest.fixture(scope="module")
def echo(shared_lab, mode):
    source = """
    #include <stdio.h>
    int main(void) {
        for (int byte; (byte = getchar()) != EOF; fflush(stdout))
            putchar(byte == '!' ? *(volatile char *)0 : byte);
    }
    """
    return harden(shared_lab, shared_lab.compile(source, name="echo"), TAINT, mode=mode)


def test_a_crash_is_still_a_crash(shared_lab, echo):
    assert shared_lab.run(echo, input="a!") == Result(-signal.SIGSEGV, "a", "")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interactive_program_is_stopped_continued_and_killed(shared_lab, echo, ending):
    def ask(line):
        process.stdin.write(line)
        process.stdin.flush()
        return process.stdout.readline()

    with shared_lab.start(echo) as process:
        assert ask("one\n") == "one\n"
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: status_field(process.pid, "State") in "tT")
        process.send_signal(signal.SIGCONT)
        assert ask("two\n") == "two\n"
        process.send_signal(ending)
        assert (process.wait(), process.stderr.read()) == (-ending, "")


def test_job_control_during_the_forks(shared_lab, hardened):
    with shared_lab.start(hardened, "heap") as process:
        # The signals wait until admission is over, since this test is about the forks.
        eventually(
            lambda: process.poll() is not None or status_field(process.pid, "Seccomp") == "2"
        )
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.001)
        assert (process.returncode, process.stderr.read()) == (0, "")
