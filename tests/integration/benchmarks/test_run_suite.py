"""`make bench-folder`, which times a user's own suite."""

import sys

import pytest

from benchmarks.harness.suite import read_suite
from benchmarks.harness.workspace import PROGRAMS, SUITES
from tests.support.paths import CHECKOUT
from tests.support.results import assert_one_line


def compare(lab, text, *arguments):
    lab.write("suite/one.toml", text)
    command = (sys.executable, "-m", "benchmarks.run_suite", "--runs=5", "suite", *arguments)
    return lab.run(*command, env={"PYTHONPATH": CHECKOUT})


def modes_noted_by(lab, *options):
    """Returns each run's seccomp mode in order: "0" without a filter, and "2" with one."""
    lab.compile(r"""
        int main(int count, char **arguments) {
            fprintf(fopen(arguments[1], "a"), "%d\n", prctl(PR_GET_SECCOMP));
        }""")
    text = """
        programs = ["app"]
        prepare = 'cp "$SOURCE/../app" .'
        run = 'app "$SOURCE/modes"; mkdir fresh'
    """
    result = compare(lab, text, *options)
    assert result.status == 0, result
    assert "\n| one | 0." in result.out
    assert ">one<" in (lab / "build/suite.svg").read_text()
    return "".join((lab / "suite/modes").read_text().split())


@pytest.mark.slow
def test_each_side_has_a_dry_run_and_then_they_take_turns(lab):
    assert modes_noted_by(lab, "--elapsed") == "02" + "02" + "20" + "02" + "20" + "02"


def test_a_control_hardens_nothing(lab):
    assert modes_noted_by(lab, "--control") == "0" * 12


def test_the_time_of_an_orphan_counts(lab):
    timer = lab.compile(PROGRAMS / "time_tree.c", name="time_tree")
    orphan = lab.compile("""
        int main(void) {
            if (fork() == 0)
                while (clock() < CLOCKS_PER_SEC / 5) {}
        }""")
    lab.check(timer, "seconds", orphan)
    assert float((lab / "seconds").read_text().split()[0]) >= 0.19


@pytest.mark.quick_cases("TOML")
@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("programs = [", "write it as TOML"),
        ("run = 'cat'", "there is nothing to run"),
        ("programs = [1]\nrun = 'cat'", "a value is not text"),
        ("programs = ['/bin/cat']\nrun = 'cat'\nrnu = ''", "`rnu` is unknown"),
        ("programs = ['/bin/cat', 'cat']\nrun = 'cat'", "two programs have the same name"),
        ("programs = ['absent']\nrun = 'absent'", "there is no program absent"),
        ("programs = ['/bin/cat']\nrun = 'cat absent'", "cat: absent: No such file"),
        ("programs = ['/bin/cat']\nrun = '/bin/cat'", "never starts cat through PATH"),
        ("programs = ['/bin/cat']\nrun = 'cat /proc/self/stat'", "prints something else"),
    ],
)
def test_a_faulty_benchmark_is_explained(lab, text, phrase):
    assert_one_line(compare(lab, text, "--control"), 1, "one.toml", phrase)


def test_the_shipped_suites_are_well_formed():
    assert len(read_suite(SUITES / "spec-style")) >= 8
    large, tiny = read_suite(SUITES / "andrew")
    assert (large.programs, large.run) == (tiny.programs, tiny.run)
