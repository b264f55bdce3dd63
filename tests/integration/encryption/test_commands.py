"""asc's other commands and the policy's rules work on an encrypted program."""

import json
import shutil

import pytest

from policygen.elf.file import read_elf
from policygen.facts.cache import FactCache
from tests.integration.encryption.encrypted_programs import encrypt, leaked_pages
from tests.support.paths import ASC, CHECKOUT
from tests.support.results import KILLED, assert_one_line, policy_of

HELLO = 'int main(void) { puts("hello"); }'
STRAY = """
int main(int count, char **words) {
    static const char call[] = {0xb8, 39, 0, 0, 0, 0x0f, 0x05, 0xc3};
    CHECK(RAW_CALL(SYS_getppid, 0, 0) > 0);
    void (*stray)(void) = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(stray, call, sizeof call);
    if (count > 1)
        stray();
    SAY("done");
}"""
READER = """
int main(int count, char **words) {
    if (count > 2)
        execv(words[2], (char *[]){words[2], words[1], NULL});
    puts(open(words[1], O_RDONLY) < 0 ? "refused" : "opened");
}"""

PRINTS_ANSWER = 'int answer(void); int main(void) { printf("%d\\n", answer()); }'


@pytest.mark.quick_cases("paged")
def test_show_verify_status_and_export_read_an_encrypted_file(shared_lab, encrypted_wide, limit):
    lab, encrypted = shared_lab, encrypted_wide(limit)
    assert "encrypted: " in lab.check(ASC, "show", encrypted)
    assert "fork" in lab.check(ASC, "show", "--why", "clone", encrypted)
    lab.check(ASC, "show", "--html", lab / "report.html", encrypted)
    assert "encrypted: " in (lab / "report.html").read_text()
    assert "intact" in lab.check(ASC, "verify", encrypted)
    status = json.loads(lab.check(ASC, "status", "--json", encrypted))["programs"][0]
    assert status["state"] == "current"
    assert any("page by page" in reason for reason in status["tracer"]) == bool(limit)
    exported = lab.asc("export", "--format", "oci", encrypted)
    assert exported.status == 0
    assert "encryption" in exported.err


@pytest.mark.quick_cases("paged")
def test_encryption_in_place_can_be_undone(lab, limit):
    program = lab.compile(HELLO)
    before = program.read_bytes()
    lab.check(
        ASC, "install", "--encrypt", *["--resident-pages", "4"] * bool(limit), "--in-place", program
    )
    assert lab.check(program) == "hello\n"
    assert b"hello\0" not in program.read_bytes()
    lab.check(ASC, "undo", program)
    assert program.read_bytes() == before


@pytest.mark.quick_cases("paged")
def test_a_refresh_leaves_nothing_plain_in_the_store(lab, limit):
    lab.use_own_store()
    lab.library("libanswer.so", "int answer(void) { return 1; }")
    linking = (f"-L{lab.directory}", f"-Wl,-rpath,{lab.directory}", "-lanswer")
    original = lab.compile(PRINTS_ANSWER, *linking)
    encrypted = encrypt(lab, original, limit=limit)
    report = policy_of(encrypted)["encryption"]
    lab.library("libanswer.so", "int answer(void) { return getppid() > 0 ? 2 : 0; }")
    assert_one_line(lab.run(encrypted), 126, "stale")
    lab.check(ASC, "refresh", encrypted)
    assert lab.check(encrypted) == "2\n"
    assert policy_of(encrypted)["encryption"] == report

    entry = FactCache(lab.store.facts).entry_for(read_elf(original))
    assert not entry.exists()
    written = [*lab.store.seals.iterdir(), *lab.store.programs.iterdir()]
    assert not leaked_pages(original, b"".join(path.read_bytes() for path in written))
    lab.harden(original)
    assert entry.exists()


@pytest.mark.quick_cases("paged")
def test_a_stale_program_may_start_by_numbers(lab, limit):
    lab.library("libanswer.so", "int answer(void) { return 1; }")
    linking = (f"-L{lab.directory}", f"-Wl,-rpath,{lab.directory}", "-lanswer")
    original = lab.compile(PRINTS_ANSWER, *linking)
    encrypted = encrypt(lab, original, "--meta", lab.meta("on_stale: numbers-only"), limit=limit)
    lab.library("libanswer.so", "int answer(void) { return 2; }")
    assert lab.check(encrypted) == "2\n"


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_sites_are_enforced(lab, mode, limit):
    original = lab.compile(STRAY)
    assert lab.check(original, "stray") == "done\n"
    encrypted = encrypt(lab, original, "--mode", mode, limit=limit)
    assert lab.same(original, encrypted)
    result = lab.run(encrypted, "stray")
    assert result.status in (KILLED if mode == "enforce" else [0])
    assert result.err.count("asc: ") == 1
    assert "getpid" in result.err


def test_a_denied_call_at_an_encrypted_site_returns_an_error(lab, limit):
    source = (
        'int main(void) { printf("%ld", RAW_CALL(SYS_getppid, 0, 0)); RAW_CALL(SYS_getuid, 0, 0); }'
    )
    original = lab.use_own_store().compile(source)
    rules = lab.meta("deny: [getppid]")
    assert int(lab.check(original)) > 0
    assert lab.check(encrypt(lab, original, "--meta", rules, limit=limit)) == "-13"
    assert lab.events()[0]["object"].startswith(str(lab / "app."))


@pytest.mark.quick_cases("paged")
@pytest.mark.parametrize("paths", ["exact", "landlock"])
def test_path_rules_and_an_encrypted_child(lab, paths, limit):
    original = lab.compile(READER)
    allowed, other = lab.write("allowed", ""), lab.write("other", "")
    rules = (
        lab.meta(f"""
        paths: {paths}
        allow:
          - {{call: open, path: "$LAB/allowed", access: read}}
          - {{call: open, path: "$LAB/app*", access: read}}
    """)
        if paths == "exact"
        else lab.meta("""
        paths: landlock
        allow:
          - {call: open, path: "$LAB/allowed", access: read}
    """)
    )
    encrypted = encrypt(lab, original, "--meta", rules, limit=limit)
    assert lab.check(original, other) == "opened\n"
    for more in ([], [encrypted]) if paths == "exact" else ([],):
        assert lab.check(encrypted, allowed, *more) == "opened\n"
        assert lab.check(encrypted, other, *more) == "refused\n"


def test_protected_variables(lab, limit):
    source = """
        struct { char name[8]; } volatile *volatile anywhere;
        volatile long is_admin;
        int main(int count, char **words) {
            is_admin = 0;
            if (count > 1)
                *(long *)((char *)&anywhere + atol(words[1])) = 1;
            if (count == 1)
                printf("%ld\\n", RAW_CALL(SYS_getuid, 0, 0) * 0);
            CHECK(open("/dev/null", is_admin ? O_RDWR : O_RDONLY) > 0);
            puts(is_admin ? "admin" : "guest");
        }"""
    original = lab.compile(source)
    places = {line.split()[-1]: line.split()[0] for line in lab.check("nm", original).splitlines()}
    distance = str(int(places["is_admin"], 16) - int(places["anywhere"], 16))
    encrypted = encrypt(lab, original, "--meta", lab.meta("protect: [is_admin]"), limit=limit)
    assert lab.same(original, encrypted) == "0\nguest\n"
    assert lab.check(original, distance) == "admin\n"
    result = lab.run(encrypted, distance)
    assert (result.status in KILLED, result.out) == (True, "")
    assert "is_admin" in result.err
    assert not leaked_pages(original, encrypted.read_bytes())
    lab.check(ASC, "undo", encrypted)
    assert encrypted.read_bytes() == original.read_bytes()


def test_checks(lab, limit):
    shutil.copy(CHECKOUT / "samples/scans/mail_drop.yar", lab.directory)
    original = lab.compile(
        'int main(void) { FILE *f = fopen("out", "w"); fputs("fine", f); fclose(f); puts("sent"); }'
    )
    rules = lab.meta('checks: [{check: yara, rules: mail_drop.yar, when: close, path: "$LAB/**"}]')
    assert lab.same(original, encrypt(lab, original, "--meta", rules, limit=limit)) == "sent\n"


def test_replayed_checks(lab, encrypted_wide, wide):
    original = lab.compile('int main(int n, char **v) { SAY("first"); execv(v[1], v + 1); }')
    rules = ("--meta", lab.meta("checks: [{check: taint}]"))
    expected = lab.check(original, wide, "threads")
    assert lab.check(encrypt(lab, original, *rules), encrypted_wide(4), "threads") == expected
    refusal = lab.asc("install", "--encrypt", "--resident-pages", "4", *rules, original)
    assert_one_line(refusal, 1, "check: taint")


def test_no_command_copies_the_plain_code(shared_lab, wide, encrypted_wide):
    lab, encrypted = shared_lab, encrypted_wide()
    lab.check(ASC, "record", "-o", lab / "trace", "--", wide)
    for command in (
        ("record", "-o", lab / "other", "--", encrypted),
        ("replay", lab / "trace", "--", encrypted),
        ("tandem", wide, encrypted),
        ("tandem", encrypted, wide),
        ("learn", "--meta", lab.meta("require: {open: [path]}"), "--", encrypted),
    ):
        assert_one_line(lab.asc(*command), 1, "is encrypted", "the original")

    shell = ("/bin/sh", "-c", f"{encrypted}; echo $?")
    result = lab.asc("record", "-o", lab / "other", "--", *shell)
    assert result.out == "126\n"
    assert "can't be recorded" in result.err
    assert not leaked_pages(wide, (lab / "other").read_bytes())


@pytest.mark.parametrize(
    "options",
    [
        "--resident-pages 8",
        "--encrypt --resident-pages 3",
        "--encrypt --unsealed",
        "--encrypt --ghidra",
        "--recipient KEY --in-place",
    ],
)
def test_wrong_usage(lab, wide, options):
    before = wide.read_bytes()
    result = lab.asc("install", *options.split(), wide)
    assert result.status == 2
    assert options.rpartition("--")[2].split()[0] in result.err
    assert (wide.read_bytes(), list(lab.directory.iterdir())) == (before, [])


def test_a_whole_tree_is_not_encrypted_in_place_for_another_host(lab):
    before = lab.compile(HELLO).read_bytes()
    result = lab.asc("install", "--recipient", lab.asc("key").out.strip(), "--root", lab.directory)
    assert (result.status, "would be lost" in result.err) == (2, True)
    assert (lab / "app").read_bytes() == before


def test_programs_that_cant_be_encrypted(lab):
    def refusal(program, *options):
        assert lab.check(program) == "hello\n"
        return lab.asc("install", "--encrypt", *options, program)

    relocated = lab.compile(HELLO + '__asm__(".text; .quad main");', "-Wl,-z,notext")
    assert_one_line(refusal(relocated), 1, "writes into the code")
    mixed = lab.compile(HELLO, "-Wl,-z,noseparate-code")
    assert_one_line(refusal(mixed, "--resident-pages", "4"), 1, "--resident-pages 5")
    data = bytearray(mixed.read_bytes())
    data[40:48], data[60:64] = bytes(8), bytes(4)
    mixed.write_bytes(data)
    assert_one_line(refusal(mixed), 1, "no section table")
    assert not (lab / "app.asc").exists()
