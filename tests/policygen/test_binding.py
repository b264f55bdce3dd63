"""Libraries are found, and symbols bound, as the real loader does it."""

import re
import shutil
from pathlib import Path

import pytest

from policygen.cache import FactCache
from policygen.elf.file import read_elf
from policygen.world import World
from policygen.x86_64.platform import hwcaps_folders
from tests.support import policy_of

USES_ANSWER = "int answer(void); int main(void) { return answer() < 0; }"


def assert_agrees_with_ldd(lab, program):
    lab.store.prepare()
    world = World(read_elf(program), FactCache(lab.store.facts), lambda _: None)
    listed = {Path(path).resolve() for path in re.findall(r"/\S+", lab.check("ldd", program))}
    assert {module.path.resolve() for module in world.modules[1:]} == listed


@pytest.mark.parametrize("name", ["ls", "tar", "git"])
def test_system_libraries(lab, name):
    assert_agrees_with_ldd(lab, Path(shutil.which(name)))


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize("decoy", [None, "other class", "hwcaps"])
def test_the_order_of_search(lab, monkeypatch, tags, decoy):
    library = lab.library("libanswer.so", "int answer(void) { return 0; }")
    for folder in ("environment", "own"):
        shutil.copy(library, lab.write(f"{folder}/libanswer.so", ""))
        if decoy == "hwcaps":
            shutil.copy(library, lab.write(f"{folder}/{hwcaps_folders()[0]}/libanswer.so", ""))
    if decoy == "other class":
        other_class = library.read_bytes().replace(b"ELF\x02", b"ELF\x01", 1)
        (lab / "environment/libanswer.so").write_bytes(other_class)
    program = lab.compile(USES_ANSWER, "-L.", "-lanswer", f"-Wl,{tags},-rpath,${{ORIGIN}}/own")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lab / "environment"))
    assert_agrees_with_ldd(lab, program)


def calls_in(hardened, library):
    return {site["call"] for site in policy_of(hardened)["sites"] if site["object"] == str(library)}


def test_only_the_version_that_is_asked_for(lab):
    source = """
    __attribute__((symver("answer@OLD"))) int old(void) { return RAW_CALL(SYS_getuid, 0, 0); }
    __attribute__((symver("answer@@NEW"))) int new(void) { return RAW_CALL(SYS_getgid, 0, 0); }
    int unused(void) { return RAW_CALL(SYS_sync, 0, 0); }
    """
    versions = lab.write("versions", "OLD {}; NEW {} OLD;")
    library = lab.library("libanswer.so", source, f"-Wl,--version-script={versions}")
    for prefix, call in [("", "getgid"), ('asm(".symver answer, answer@OLD");', "getuid")]:
        original, hardened = lab.pair(prefix + USES_ANSWER, library)
        lab.same(original, hardened)
        assert calls_in(hardened, library) == {call}


def test_every_choice_of_an_ifunc(lab):
    source = """
    static int one(void) { return RAW_CALL(SYS_getuid, 0, 0); }
    static int two(void) { return RAW_CALL(SYS_getgid, 0, 0); }
    static volatile int mood;
    static void *choose(void) { return mood ? one : two; }
    int answer(void) __attribute__((ifunc("choose")));
    """
    library = lab.library("libanswer.so", source, "-s")
    original, hardened = lab.pair(USES_ANSWER, library)
    lab.same(original, hardened)
    assert calls_in(hardened, library) == {"getuid", "getgid"}


def test_a_library_calls_back_into_the_program(lab):
    source = "int hook(void) { return 0; } int answer(void) { return hook(); }"
    library = lab.library("libanswer.so", source)
    lab.works(USES_ANSWER + "int hook(void) { return getsid(0); }", library, "-s")


def test_syscall_is_resolved_in_each_caller(lab):
    source = """
    int answer(void) { return syscall(SYS_getuid); }
    int unused(void) { return syscall(SYS_sync); }
    """
    original, hardened = lab.pair(USES_ANSWER, lab.library("libanswer.so", source))
    lab.same(original, hardened)
    sites = policy_of(hardened)["sites"]
    assert {site["call"] for site in sites if site["function"] == "syscall"} == {"getuid"}


def test_libcap_keeps_its_numbers_although_they_pass_through_a_pointer(lab):
    source = """
    void *cap_get_proc(void);
    int cap_set_proc(void *);
    int main(void) { return cap_set_proc(cap_get_proc()); }
    """
    original, hardened = lab.pair(source, "-l:libcap.so.2")
    lab.same(original, hardened)
    assert lab.warnings == ""
