"""The `asc model` command."""

import json
import shlex
from xml.etree import ElementTree

import pytest

from asc.model.reference_log import count_faults
from tests.support.paths import ASC
from tests.support.reference_logs import LACKEY
from tests.support.requirements import need
from tests.support.results import assert_one_line

FETCH = "I  00001000,4\n"


def report_of(lab, *arguments, **options):
    return json.loads(lab.check(ASC, "model", "--json", *arguments, **options))


def test_with_no_log_it_prints_the_lucas_rows(lab):
    rows = report_of(lab)["costs"]
    assert [(row["page_size"], row["scheme"]) for row in rows] == [
        (size, scheme) for size in (2048, 4096) for scheme in ("VM", "PM")
    ]
    assert rows[0]["model"]["protected"] == pytest.approx(124.28, rel=0.05)
    assert f"{rows[0]['model']['protected']:.2f}" in lab.check(ASC, "model")


@pytest.mark.parametrize("eviction", ["fifo", "lru"])
def test_the_slowdown_for_each_limit(lab, gzip, gzip_log, eviction):
    options = ["--program", gzip, "--native-time", "0.002", "--fault-cost", "20"]
    options += ["--resident-pages", "8,3", "--eviction", eviction]
    assert report_of(lab, *options, gzip_log)["paging"]["limits"] == [
        {"resident_pages": limit, "faults": faults, "slowdown": pytest.approx(1 + faults / 100)}
        for limit, faults in count_faults(gzip_log, gzip, [3, 8], eviction).items()
    ]


def test_straight_from_valgrind(lab, gzip):
    tracing = f"{need('valgrind')} {' '.join(LACKEY)} --log-fd=3 {gzip} 3>&1 >/dev/null"
    modelling = shlex.join([str(ASC), "model", "--program", str(gzip), "--native-time", "1", "-"])
    result = lab.run("sh", "-c", f"{tracing} | {modelling}", input="text")
    assert (result.status, result.err) == (0, "")
    for phrase in ("4K PM simulator", "code pages, FIFO", "resident pages"):
        assert phrase in result.out


def test_this_machine_is_measured(lab, gzip, gzip_log):
    options = ["--machine", "this", "--memory", "1M", "--program", gzip, "--native-time", "1"]
    report = report_of(lab, *options, gzip_log)
    assert report["machine"]["memory"] == 1 << 20
    assert all(value > 0 for value in report["machine"].values())
    assert report["machine"]["cipher_per_kib_ns"] != 36_000
    assert report["paging"]["fault_seconds"] > 0
    for row in report["costs"]:
        assert row["simulator"]["workload"] == pytest.approx(row["model"]["workload"])


def test_foreign_lines_bring_a_warning(lab):
    result = lab.asc("model", "-", input=f"output\n{FETCH}")
    assert result.status == 0
    assert "not lackey's (1)" in result.err


@pytest.mark.parametrize(
    ("text", "options", "phrase"),
    [
        ("", "", "has no instruction"),
        ("\x1f\x08\0packed", "", "unpack it"),
        ("==1== Lackey\n", "", "--trace-mem=yes"),
        (f"{FETCH}I  0000", "", "in the middle of line 2"),
        (f"{FETCH} L zz,4\n", "", "line 2 of trace"),
        (FETCH, "--page-size 3000", "power of two"),
        (FETCH, "--fast-memory 1K", "fast memory can't have 1024"),
        (FETCH, "--memory 0", "main memory can't have 0"),
        (FETCH, "--figure trace", "is not a figure"),
        (FETCH, "--figure absent/figure.svg", "create its directory"),
        (FETCH, "--native-time 1 --program trace", "not an ELF file"),
        (FETCH, "--native-time 1 --program /bin/true", "never reaches the entry point"),
        (FETCH, "--native-time 1 --program /bin/true --resident-pages 1", "may span pages"),
    ],
)
def test_bad_input_has_a_cause_and_a_remedy(lab, text, options, phrase):
    trace = lab.write("trace", text)
    assert_one_line(lab.asc("model", *options.split(), "trace"), 1, phrase)
    assert trace.read_text() == text


def test_missing_files(lab):
    assert_one_line(lab.asc("model", "absent"), 1, "absent: No such file")
    assert_one_line(lab.asc("model", "."), 1, "Is a directory")
    measured = lab.asc("model", "--machine", "this", env={"TMPDIR": str(lab / "absent")})
    assert_one_line(measured, 1, "can't time the disk", "TMPDIR")


def test_a_hardened_program_is_refused(lab):
    hardened = lab.harden(lab.compile("void _start() { for (;;); }", "-nostdlib", "-static"))
    result = lab.asc("model", "--program", hardened, "--native-time", "1", "-")
    assert_one_line(result, 1, "is hardened", "the original")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--program app --native-time 1", "--program needs a TRACE"),
        ("--program app trace", "--program needs --native-time"),
        ("--resident-pages 4 trace", "needs --program"),
        ("--resident-pages 4,,8 trace", "not a list of numbers"),
        ("--native-time nan trace", "not a duration"),
        ("--fault-cost 0 trace", "not a duration"),
        ("--memory lots trace", "not a size"),
    ],
)
def test_wrong_usage(lab, options, phrase):
    result = lab.asc("model", *options.split())
    assert (result.status, result.out) == (2, "")
    assert phrase in result.err


SVG = "{http://www.w3.org/2000/svg}"


def test_the_picture_has_eight_curves_and_loads_nothing(lab):
    assert lab.asc("model", "--figure", "figure.svg").status == 0
    picture = ElementTree.parse(lab / "figure.svg").getroot()
    assert len(picture.findall(f"{SVG}svg")) == 2
    drawn = [path for path in picture.iter(f"{SVG}path") if "reactive" in path.get("class", "")]
    assert len(drawn) == 8
    assert "PM, 2K pages" in picture.itertext()
    assert not list(picture.iter(f"{SVG}script"))
