"""Exported profiles, read by systemd and enforced by runc and by libseccomp."""

import errno
import json
import os
import re
import shutil
import signal
from pathlib import Path

import jsonschema
import pytest
from referencing import Registry
from referencing.jsonschema import DRAFT4

from tests.support.paths import CHECKOUT
from tests.support.requirements import need
from tests.support.results import assert_one_line, policy_of

SCHEMAS = Path("/usr/share/gocode/src/github.com/opencontainers/runtime-spec/schema")
RUNC = CHECKOUT / "build/debian/usr/sbin/runc"
KILLED_IN_CONTAINER = 128 + signal.SIGSYS

LAUNCHER = """
#include <seccomp.h>
int main(int count, char **arguments) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    for (char *name = strtok(arguments[1], " "); name; name = strtok(NULL, " "))
        CHECK(!seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0));
    CHECK(!seccomp_load(filter));
    CHECK(!execv(arguments[2], arguments + 2));
}"""
# This is built twice: as the program that is analysed, and as one that an attacker has taken over.
SUBJECT = """
#include <sys/socket.h>
int main(void) {
    printf("%d", syscall(SYS_socket, (long)(FAMILY), SOCK_DGRAM, 0) >= 0);
    printf(" %d", syncfs(open("/dev/null", O_RDONLY)) ? errno : 0);
    EXTRA;
}"""


def subject(lab, name="app", family="AF_UNIX", extra="0"):
    return lab.compile(SUBJECT, f"-DFAMILY={family}", f"-DEXTRA={extra}", name=name)


def export(lab, kind, hardened):
    result = lab.asc("export", "--format", kind, hardened)
    assert result.status == 0, result
    return result


def validate(config):
    if not SCHEMAS.is_dir():
        pytest.skip("needs golang-github-opencontainers-specs-dev")
    schemas = {file.name: json.loads(file.read_text()) for file in SCHEMAS.glob("*.json")}
    registry = Registry().with_resources(
        (name, DRAFT4.create_resource(schema)) for name, schema in schemas.items()
    )
    jsonschema.Draft4Validator(schemas["config-schema.json"], registry=registry).validate(config)


@pytest.fixture
def contained(lab, unprivileged):
    """Runs a command in a rootless container, which sees the host's programs and the lab."""
    # The checkout may be out of that user's reach.
    runc = shutil.copy(need(RUNC), lab.directory)

    def run(profile, *command, **options):
        bundle = lab.workspace(unprivileged)
        (bundle / "rootfs").mkdir()
        if unprivileged:
            os.chown(bundle / "rootfs", unprivileged, unprivileged)
        user, group = (unprivileged or own for own in (os.geteuid(), os.getegid()))
        shared = ("/usr", "/bin", "/lib", "/lib64", str(lab.directory))
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {"cwd": "/", "args": list(map(str, command)), "noNewPrivileges": True},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                *({"destination": p, "source": p, "options": ["rbind"]} for p in shared),
            ],
            "linux": {
                "namespaces": [{"type": kind} for kind in ("user", "mount", "pid", "network")],
                "uidMappings": [{"containerID": 0, "hostID": user, "size": 1}],
                "gidMappings": [{"containerID": 0, "hostID": group, "size": 1}],
                **({"seccomp": json.loads(profile)} if profile else {}),
            },
        }
        validate(config)
        (bundle / "config.json").write_text(json.dumps(config))
        start = (runc, "--root", bundle / "state", "run", bundle.name)
        return lab.run(*start, cwd=bundle, user=unprivileged, **options)

    return run


def read_by_systemd(lab, drop_in, level="info"):
    lab.write("units/app.service", "[Service]\nExecStart=/bin/true\nSystemCallFilter=~read\n")
    lab.write("units/app.service.d/asc.conf", drop_in)
    verify = (need("systemd-analyze"), "verify", "--man=no", lab / "units/app.service")
    result = lab.run(*verify, env={"SYSTEMD_LOG_LEVEL": level})
    assert result.status == 0, result
    return result.out + result.err


def filter_of(lab, drop_in):
    """Returns the filter that results when systemd merges the drop-in with the unit."""
    return re.findall(r"\tSystemCallFilter: (.*)", read_by_systemd(lab, drop_in, "debug"))[0]


def test_gzip_runs_in_a_container(lab, contained):
    gzip = Path(need("gzip"))
    profile = export(lab, "oci", lab.harden(gzip)).out
    text = lab.write("text", "some words\n" * 1000)
    lab.check(gzip, "-k", text)
    assert contained(profile, gzip, "-dc", f"{text}.gz").out == text.read_text()
    assert contained(profile, gzip, "-c", text) == lab.run(gzip, "-c", text)


def test_the_schema_refuses_a_wrong_profile():
    with pytest.raises(jsonschema.ValidationError, match="SCMP_ACT_WRONG"):
        validate({"ociVersion": "1.0.2", "linux": {"seccomp": {"defaultAction": "SCMP_ACT_WRONG"}}})


@pytest.mark.quick_cases("change0")
@pytest.mark.parametrize("change", [{"family": "AF_INET"}, {"extra": "getsid(0)"}])
def test_another_value_or_call_kills(lab, contained, change):
    original, hijacked = subject(lab), subject(lab, "hijacked", **change)
    profile = export(lab, "oci", lab.harden(original)).out
    assert contained(profile, original).out == contained(None, hijacked).out == "1 0"
    assert contained(profile, hijacked).status == KILLED_IN_CONTAINER


def test_only_the_bits_that_the_kernel_reads_are_compared(lab, contained):
    profile = export(lab, "oci", lab.harden(subject(lab))).out
    assert contained(profile, subject(lab, "wide", family="AF_UNIX | 1l << 40")).out == "1 0"


@pytest.mark.quick_cases("getenv")
@pytest.mark.parametrize("extra", ["0", 'getenv("N") && syscall(atoi(getenv("N")))'])
def test_denied_calls_fail_or_kill(lab, contained, extra):
    """The second program can make any call, so its profile lists only what is refused."""
    original = subject(lab, extra=extra)
    assert contained(None, original).out == "1 0"
    hardened = lab.harden(original, "deny: [syncfs, exec]")
    failing = export(lab, "oci", hardened)
    assert contained(failing.out, original).out == f"1 {errno.EACCES}"
    assert ("loses the list of calls" in failing.err) == (extra != "0")
    assert re.search("the start needs: .*execve", failing.err)
    merged = filter_of(lab, export(lab, "systemd", hardened).out)
    assert "syncfs:EACCES" in merged
    assert merged.startswith("~") == (extra != "0")

    killing = export(lab, "oci", lab.harden(original, "deny: [syncfs]\non_violation: kill"))
    assert contained(killing.out, original).status == KILLED_IN_CONTAINER


def test_systemd_accepts_the_drop_in(lab):
    drop_in = export(lab, "systemd", lab.harden(Path(need("gzip")))).out
    assert read_by_systemd(lab, drop_in) == ""
    assert "nonsense" in read_by_systemd(lab, f"{drop_in}SystemCallFilter=nonsense\n")
    calls = set(filter_of(lab, drop_in).split())
    assert {"read", "unlinkat", "execve"} <= calls
    assert not {"socket", "ptrace", "clone"} & calls


@pytest.mark.quick_cases("-pie")
@pytest.mark.parametrize("build", ["gcc -pie", "gcc -static", "musl-gcc -pie", "musl-gcc -static"])
def test_the_loader_runs_under_the_list_alone(lab, build):
    compiler, linking = build.split()
    original = lab.compile('int main(void) { SAY("done"); }', linking, compiler=compiler)
    hardened, launcher = lab.harden(original), lab.compile(LAUNCHER, "-lseccomp", name="launcher")
    lists = re.findall("^SystemCallFilter=(.+)", export(lab, "systemd", hardened).out, re.M)
    assert lab.check(launcher, " ".join(lists), original) == "done\n"
    if linking == "-pie":
        own = " ".join(["execve", *policy_of(hardened)["syscalls"]])
        assert lab.run(launcher, own, original).status == -signal.SIGSYS


@pytest.mark.slow
def test_it_names_only_the_losses_that_apply(lab):
    source = """
    int is_admin;
    int main(int count, char **names) { is_admin = count; return execv(names[1], names); }"""
    rules = "allow: [{call: open, path: /srv/**}]\nprotect: [is_admin]"
    rich = export(lab, "systemd", lab.harden(lab.compile(source), rules))
    plain = export(lab, "systemd", lab.harden(subject(lab, "plain")))
    for phrase in ("rules on paths", "protection of variables", "free children"):
        assert phrase in rich.err
        assert phrase in rich.out
        assert phrase not in plain.err
    assert "loses sites" in plain.err
    assert "audit mode" in export(lab, "oci", lab.harden(lab / "plain", audit=True)).err

    lab.write("rules.yar", 'rule word { strings: $word = "word" condition: $word }')
    checks = "checks: [{check: yara, rules: rules.yar, when: close, path: /srv/**}]"
    assert "policy's checks" not in plain.err
    assert "policy's checks" in export(lab, "oci", lab.harden(lab / "plain", checks)).err


def test_an_original_or_a_stale_policy_is_refused(lab):
    library = lab.library("libpart.so", "int part(void) { return 0; }")
    original = lab.compile("int part(void); int main(void) { return part(); }", library)
    assert_one_line(lab.asc("export", "--format=oci", original), 1, "is not hardened")
    hardened = lab.harden(original)
    export(lab, "oci", hardened)
    lab.library("libpart.so", "int part(void) { return getsid(0); }")
    assert_one_line(lab.asc("export", "--format=oci", hardened), 1, "stale", "libpart.so")


def test_a_changed_plug_in_is_refused(lab):
    plugin = lab.library("plugin.so", "int part(void) { return 0; }")
    original = lab.compile('int main(void) { return !dlopen("./plugin.so", RTLD_NOW); }')
    hardened = lab.harden(original, f"libraries: [{plugin}]")
    export(lab, "oci", hardened)
    lab.library("plugin.so", "int part(void) { return getsid(0); }")
    assert_one_line(lab.asc("export", "--format=oci", hardened), 1, "stale", "plugin.so")


def test_it_names_the_denied_calls_that_a_constructor_may_need(lab):
    source = "int session; __attribute__((constructor)) void early(void) { session = getsid(0); }"
    library = lab.library("libearly.so", source)
    main = "extern int session; int main(void) { syncfs(-1); return session < 0; }"
    hardened = lab.harden(lab.compile(main, library), "deny: [getsid, syncfs]")
    assert lab.run(hardened).status == 0
    assert "constructors, which may need: getsid\n" in export(lab, "oci", hardened).err


# This provides all that glibc's loader needs from a libc. Each phase of start-up makes a different
# call.
FAKE_LIBC = """
static char heap[1 << 16], *next = heap;
void *malloc(size_t size) { return (next += size + 15 & -16) - (size + 15 & -16); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return NULL; }
void free(void *old) {}
int pthread_mutex_lock(pthread_mutex_t *mutex) { return 0; }
int pthread_mutex_unlock(pthread_mutex_t *mutex) { return 0; }

static void call(long number) { RAW_CALL(number, -1, -1); }
void __libc_early_init(void) { call(SYS_getrandom), call(SYS_getsid); }
__attribute__((constructor)) static void construct(void) { call(SYS_getpgid); }
static void chosen(void) { call(SYS_syncfs); }
static void *choose(void) { return call(SYS_getppid), chosen; }
void unused(void) __attribute__((ifunc("choose")));
"""
FAKE_VERSIONS = """
GLIBC_2.2.5 { global: *alloc; free; pthread_*; unused; local: *; };
GLIBC_PRIVATE { __libc_early_init; };"""
FAKE_PROGRAM = """
void unused(void);
void dead(void) { unused(); }
void _start(void) { RAW_CALL(SYS_exit_group, 7, 0); }"""


def test_what_libc_does_before_the_entry_point_is_allowed(lab):
    """From 2.42 on, glibc's __libc_early_init calls getrandom."""
    versions = f"-Wl,--version-script={lab.write('versions', FAKE_VERSIONS)}"
    bare = ("-nostdlib", "-fno-builtin", "-Wl,-z,now")
    like_glibc = ("-Wl,-soname,libc.so.6,--no-as-needed", "/lib64/ld-linux-x86-64.so.2", versions)
    libc = lab.library("libc.so.6", FAKE_LIBC, *bare, *like_glibc)
    original = lab.compile(FAKE_PROGRAM, *bare, libc, f"-Wl,-rpath,{lab.directory}")
    hardened = lab.harden(original, "libraries: []")
    assert not {"getsid", "getppid"} & set(policy_of(hardened)["syscalls"])

    lists = re.findall("^SystemCallFilter=(.+)", export(lab, "systemd", hardened).out, re.M)
    calls = set(" ".join(lists).split())
    assert "syncfs" not in calls
    launcher = lab.compile(LAUNCHER, "-lseccomp", name="launcher")
    assert lab.run(launcher, " ".join(calls), original).status == 7
    for call in ("getrandom", "getsid", "getppid", "getpgid"):
        assert lab.run(launcher, " ".join(calls - {call}), original).status == -signal.SIGSYS


def test_signals_stay_denied_although_start_up_can_abort(lab):
    """libc's start-up code can abort, and so reach tgkill."""
    hardened = lab.harden(subject(lab), "deny: [kill]")
    assert "tgkill:EACCES" in export(lab, "systemd", hardened).out
