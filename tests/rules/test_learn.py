import signal
import socket

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from policygen.document import Document
from policygen.learning.folders import merge_folders
from policygen.learning.names import pattern_for
from policygen.learning.observations import Observation, Run, Scope
from policygen.learning.update import learn_from
from policygen.meta import parse_meta_policy, read_meta_policy
from policygen.rules.patterns import escape
from policygen.x86_64.operations import FILES, Access
from tests.support import ASC, assert_one_line, eventually

READ, WRITE = Access.READ, Access.WRITE
SOURCE = """
__attribute__((noipa)) int save(const char *folder) {
    char temporary[300], final[300], pid_file[300];
    sprintf(temporary, "%s/draft-XXXXXX", folder), sprintf(final, "%s/state", folder);
    sprintf(pid_file, "%s/app.%d.pid", folder, getpid());
    return mkstemp(temporary) < 0 || rename(temporary, final) || !fopen(final, "r") ||
           !fopen(pid_file, "w");
}
__attribute__((noipa)) int load(const char *path) { return !fopen(path, "r"); }
int main(int count, char **arguments) {
    if (count > 99) execv(arguments[1], arguments);
    int failures = save(arguments[1]);
    while (--count > 1) failures += load(arguments[count]);
    return failures;
}
"""


def entries_of(path):
    return {(e.written, e.access, e.caller) for e in read_meta_policy(path).entries}


@pytest.mark.parametrize("by_caller", [False, True])
def test_template_learn_install(lab, by_caller):
    program, template, work = lab.compile(SOURCE), lab / "app.asc.template.yaml", lab / "work"
    work.mkdir()
    pages = [lab.write(f"site/pages/{n}.html", "") for n in range(11)]
    meta = lab.meta(
        f"# Mine.\nrequire:\n  open: [{'caller, ' * by_caller}path]  # too\n  exec: [path]"
    )
    assert lab.asc("install", "--meta", meta, program).status == 3
    comments = [line.strip() for line in template.read_text().splitlines() if "#" in line]

    first = lab.check(ASC, "learn", "--meta", template, "--", program, work, *pages[:5])
    assert f'+  - {{call: open, path: "{pages[0]}", access: read' in first
    assert "-  - {call: exec, path: FILL-IN}\n" in first
    second = lab.check(ASC, "learn", "--meta", template, "--", program, work, *pages[5:10])
    assert f'-  - {{call: open, path: "{pages[0]}"' in second
    assert "nothing new" in lab.check(ASC, "learn", "--meta", template, "--", program, work)

    save, load = ("save", "load") if by_caller else (None, None)
    assert entries_of(template) == {
        (f"{work}/draft-*", READ | WRITE, save),
        (f"{work}/state", READ | WRITE, save),
        (f"{work}/app.*.pid", WRITE, save),
        (f"{lab.folder}/site/pages/*.html", READ, load),
        ("none", Access.EXECUTE, None),
    }
    assert all(comment in template.read_text() for comment in comments)
    lab.check(ASC, "install", "--meta", template, program)
    assert lab.same(program, lab / "app.asc", work, pages[10]) == ""
    assert lab.run(lab / "app.asc", work, "app.c").status == 1


def test_sensitive_paths_are_left_for_a_decision(lab):
    key, policy = lab.write("home/.ssh/id_rsa", "key"), lab / "new.yaml"
    for _ in range(2):
        result = lab.asc("learn", "--meta", policy, "--", "cat", key)
        assert (result.status, result.out[:3]) == (0, "key")
        assert f"DECIDE in {policy}: {key}: it holds private keys" in result.err
    assert (policy.read_text().count("DECIDE"), entries_of(policy)) == (1, set())

    policy.write_text(policy.read_text().replace("# - {", "- {"))
    assert entries_of(policy) == {(str(key), READ, None)}


def test_a_daemon_is_followed_until_an_interrupt(lab):
    source = """
    #include <netinet/in.h>
    int main(int count, char **a) {
        daemon(1, 1);
        struct sockaddr_in peer = {AF_INET, htons(atoi(a[1])), htonl(INADDR_LOOPBACK)};
        connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&peer, sizeof peer);
        mkdir(a[2], 0755);
        pause();
    }"""
    policy, program = lab / "new.yaml", lab.compile(source)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with lab.start(
            ASC, "learn", "--meta", policy, "--", program, str(port), "ready"
        ) as learner:
            eventually((lab / "ready").exists)
            learner.send_signal(signal.SIGINT)
            assert learner.communicate()[1] == ""
    assert {written for written, *_ in entries_of(policy)} == {
        f"127.0.0.1:{port}",
        str(lab / "ready"),
    }


def test_a_hardened_program_can_be_learned_further(lab):
    original, hardened = lab.pair(SOURCE, meta="allow: [{call: open, path: none}]")
    lab.check(ASC, "learn", "--meta", "meta.yaml", "--", hardened, lab.folder)
    lab.check(ASC, "install", "--meta", "meta.yaml", original)
    lab.check(hardened, lab.folder)


def test_what_cannot_be_learned(lab):
    script, meta = lab.write("script", "#!/bin/sh\n"), lab.meta("deny: [mount]")
    assert_one_line(lab.asc("learn", "--meta", meta, "--", "true"), 1, "nothing to learn")
    assert_one_line(lab.asc("learn", "--meta", "new.yaml", "--", "no-such-program"), 1, "PATH")
    assert_one_line(lab.asc("learn", "--meta", "new.yaml", "--", script), 1, "is a script")
    assert not (lab / "new.yaml").exists()


@pytest.mark.parametrize(
    ("path", "is_private", "expected"),
    [
        ("/gone/sortAb3xYz", True, "/gone/sor*"),
        ("/gone/tmpabcdef", True, "/gone/tmp*"),
        ("/gone/my_app_a1b2c3d4.json", False, "/gone/my_*.json"),
        ("/gone/0000000012", False, "/gone/*"),
        ("/gone/temp-4242.rdb", False, "/gone/temp-*.rdb"),
        ("/gone/42420/a*b", False, r"/gone/42420/a\*b"),
        ("/gone/settings.lock", False, "/gone/settings.lock"),
        ("/proc/self/task/77/comm", False, "/proc/self/task/*/comm"),
        ("/gone/#0", False, "/gone/#*"),
    ],
)
def test_names_that_will_differ(path, is_private, expected):
    run = Run(pids={4242}, written={path}, made_privately={path} if is_private else set())
    assert pattern_for(path, WRITE, run) == expected


def test_folders_are_widened_with_care(lab):
    def merged(folder, secrets=()):
        uses = {f"{folder}/{n}.txt": READ for n in range(9)} | {f"{folder}/0.txt": READ | WRITE}
        return merge_folders(uses, set(secrets))

    assert merged("/srv/app") == {"/srv/app/*.txt": READ, "/srv/app/0.txt": WRITE}
    assert [len(merged(shared)) for shared in ("/etc", "/tmp", "/home/ann", "/var/log")] == [9] * 4
    tree = {f"{lab.folder}/{a}/{b}": READ for a in "abc" for b in "xyz"}
    assert merge_folders(tree, set()) == {f"{lab.folder}/**": READ}
    lab.write("d/server.key", "")
    assert merge_folders(tree, set()) == tree


@given(st.binary(min_size=1, max_size=30).filter(lambda name: not {0, ord("/")} & set(name)))
@example(b'"}\n  - {call: exec, path: "**"}\n#')
@example("\u2028\x85\x1b[2J\U0001f600\ufeff\\*".encode())
def test_no_name_can_change_the_files_structure(shared_lab, name):
    path = "/srv/x" + name.decode(errors="surrogateescape") + "x"
    scope = Scope("open", FILES, "")
    run = Run({Observation(scope, path, READ), Observation(scope, f"/root/.ssh{path}", READ)})
    text = learn_from(Document(shared_lab.meta("require: {open: [path]}")), run).text
    assert all(character.isprintable() for character in text.replace("\n", ""))
    meta = parse_meta_policy(Document(shared_lab / "meta.yaml", text))
    assert [(entry.call, entry.written) for entry in meta.entries] == [("open", escape(path))]
