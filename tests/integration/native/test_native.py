"""The C code under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import shutil
import sys

import pytest

from asc.store.programs import read_hardened
from tests.integration.upgrades.scenario import LENIENT, UpgradeScenario
from tests.support.paths import ASC, CHECKOUT
from tests.support.requirements import need
from tests.support.results import KILLED
from tests.support.sanitizers import build_sanitized

HERE = CHECKOUT / "tests/integration/native"


def fuzz(lab, fuzzer, corpus):
    seconds = os.environ.get("FUZZ_SECONDS")
    limit = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=30000"]
    with lab.start(fuzzer, *limit, corpus) as process:
        report = process.communicate()[1]
    assert process.returncode == 0, report[-4000:]
    assert len(list(corpus.iterdir())) > 10


@pytest.mark.slow
def test_fuzz_the_table(lab):
    corpus = lab.workspace()
    rules = """
    allow: [{call: open, path: "/a/**/*.b", caller: main}, {call: connect, address: "[::1]:80"}]
    states: [{name: n, start: a, moves: [{call: open, path: /c, to: b}, {call: close, path: /c}]}]
    """
    source = 'int main(int n, char **a) { return !fopen(a[1], "r"); }'
    for linking, meta in (("-static", rules), ("-pie", None)):
        hardened = read_hardened(lab.pair(source, linking, compiler="musl-gcc", meta=meta)[1])
        segment = hardened.elf.loads[-1]
        table = hardened.elf.read(segment.vaddr + hardened.preamble.table_offset, segment.filesz)
        (corpus / linking).write_bytes(table)
    fuzz(lab, build_sanitized(lab, HERE / "fuzz_table.c", "-fsanitize=fuzzer"), corpus)


@pytest.mark.slow
def test_fuzz_the_trace_reader(lab):
    corpus = lab.workspace()
    program = lab.compile(CHECKOUT / "tests/programs/busy.c", "-static", compiler="musl-gcc")
    assert lab.run("env", "-i", ASC, "record", "-o", corpus / "busy", "--", program).status == 0
    parts = [
        "base/common",
        "base/json",
        "shared/capture/record",
        "shared/capture/significance",
        "shared/capture/tokens",
        "shared/capture/types_x86_64",
        "features/replay/trace_file",
        "programs/tandem/canonical",
        "programs/tandem/compare",
        "programs/tandem/report",
    ]
    sources = [HERE / "fuzz_trace.c", *(CHECKOUT / f"monitor/{part}.c" for part in parts)]
    options = ["-fsanitize=fuzzer", f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE", "-lsodium"]
    fuzz(lab, build_sanitized(lab, *sources, *options), corpus)


def install_sanitized_executables(lab):
    build = lab.workspace()
    options = lab.compile(HERE / "sanitizer_options.c", "-c", "-fPIE", name="options.o")
    settings = {
        "PYTHON": sys.executable,
        "CC": need("clang"),
        "BUILD": build,
        "NATIVE": build,
        "SANITIZE": "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all",
        "STATIC": f"-pie {options}",
    }
    executables = [build / "asc-verifier", build / "asc-tracer"]
    make = ("make", "-s", "-j2", "-C", CHECKOUT, "-f", "native.mk")
    lab.check(*make, *(f"{name}={value}" for name, value in settings.items()), *executables)
    for executable in executables:
        shutil.copy(executable, lab.store.path)


@pytest.mark.slow
def test_the_verifier_and_the_tracer(lab):
    source = """
    #include "attacks.h"
    int main(int count, char **arguments) {
        CHECK(((long (*)(void))dlsym(dlopen("./late.so", RTLD_NOW), "answer"))() > 0);
        CHECK(system("./busy.asc && ./busy && ! ./altered") == 0 && rmdir("x") == -1);
        CHECK(fchmod(open(arguments[1], O_RDONLY), 0644) == -1 && close(3) == 0);
        CHECK(symlink("/dev/fd/1", "link") == 0 && open("./link", O_WRONLY) == 3);
        SAY("survived");
        injected_mkdir("loot");
    }
    """
    rules = """
    deny: [rmdir]
    libraries: [./late.so]
    allow:
      - {call: open, path: ["$LAB", "$LAB/busy*", "$LAB/altered"], access: [read, execute]}
      - {call: open, path: ["$LAB/link", "$LAB/file"], access: [read, write]}
      - {call: open, path: $LAB/readable, caller: main}
      - {call: exec, path: /bin/sh}
    states: [{name: n, moves: [{call: fork, limit: 1}, {call: close, path: $LAB/readable}]}]
    """
    lab.use_own_store().library("late.so", "long answer(void) { return RAW_CALL(39, 0, 0); }")
    _, busy = lab.pair(CHECKOUT / "tests/programs/busy.c", name="busy")
    _, parent = lab.pair(source, meta=rules)
    scenario = UpgradeScenario(lab)
    stale = scenario.program(LENIENT, traced=True, name="stale")
    shutil.copy(busy, lab / "altered").write_bytes(
        busy.read_bytes().replace(b"signalled", b"SIGNALLED")
    )
    install_sanitized_executables(lab)

    assert lab.check(busy).startswith("signalled")
    result = lab.run(parent, lab.write("readable", ""))
    assert (result.status in KILLED, result.out.splitlines()[-1]) == (True, "survived")
    assert [event["rule"] for event in lab.events()] == ["deny", "path", "site"]

    scenario.upgrade()
    assert lab.check(stale) == "version 2"
    preload = {"LD_PRELOAD": str(lab / "late.so")}
    assert "no sealed library's name" in lab.run(stale, env=preload).err
