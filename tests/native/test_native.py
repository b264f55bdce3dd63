"""The C code under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import shutil
import sys

import pytest

from rewriter.hardened import read_hardened
from tests.support import CHECKOUT, KILLED, need

HERE = CHECKOUT / "tests/native"


@pytest.fixture(scope="module")
def sanitized(shared_lab):
    generator = CHECKOUT / "kernel-verifier/generate.py"
    shared_lab.check(sys.executable, generator, shared_lab / "generated")

    def build(*sources):
        output = shared_lab.workspace() / "program"
        options = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        includes = [f"-I{CHECKOUT}/kernel-verifier", f"-I{shared_lab / 'generated'}"]
        core = CHECKOUT.glob("kernel-verifier/*.c")
        shared_lab.check(need("clang"), *options, *includes, *core, *sources, "-o", output)
        return output

    return build


def test_the_kernel_runs_each_filter_as_the_rule_check_decides(lab, sanitized):
    assert lab.check(sanitized(HERE / "test_filter.c")) == "agreed\n"


def test_fuzz_the_table(lab, sanitized):
    corpus = lab.workspace()
    for linking in ("-static", "-pie"):
        hardened = read_hardened(lab.pair("int main(void) {}", linking, compiler="musl-gcc")[1])
        segment = hardened.elf.loads[-1]
        table = hardened.elf.read(segment.vaddr + hardened.preamble.table_offset, segment.filesz)
        (corpus / linking).write_bytes(table)
    seconds = os.environ.get("FUZZ_SECONDS")
    limit = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=30000"]
    fuzzer = sanitized(HERE / "fuzz_table.c", "-fsanitize=fuzzer")
    with lab.start(fuzzer, *limit, corpus) as process:
        report = process.communicate()[1]
    assert process.returncode == 0, report[-4000:]
    assert len(list(corpus.iterdir())) > 10


def test_the_verifier_and_the_tracer(lab, sanitized):
    source = """
    #include "attacks.h"
    int main(int count, char **arguments) {
        CHECK(((long (*)(void))dlsym(dlopen("./late.so", RTLD_NOW), "answer"))() > 0);
        CHECK(system("./busy.asc && ./busy && ! ./altered") == 0 && rmdir("x") == -1);
        SAY("survived");
        injected_mkdir("loot");
    }
    """
    lab.use_own_store().library("late.so", "long answer(void) { return RAW_CALL(39, 0, 0); }")
    _, busy = lab.pair(CHECKOUT / "tests/programs/busy.c", name="busy")
    _, parent = lab.pair(source, meta="deny: [rmdir]\nlibraries: [./late.so]")
    shutil.copy(busy, lab / "altered").write_bytes(
        busy.read_bytes().replace(b"signalled", b"SIGNALLED")
    )
    monitor = [
        *CHECKOUT.glob("monitor/*.c"),
        HERE / "sanitizer_options.c",
        "-D_GNU_SOURCE",
        "-lsodium",
    ]
    shutil.copy(sanitized(*monitor), lab.store.verifier)

    assert lab.check(busy).startswith("signalled")
    result = lab.run(parent)
    assert (result.status in KILLED, result.out.splitlines()[-1]) == (True, "survived")
    assert [event["rule"] for event in lab.events()] == ["deny", "site"]
