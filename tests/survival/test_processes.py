"""Children, daemons, privilege and containers."""

import os

import pytest

from tests.support import NOBODY, assert_one_line, eventually, need

SPAWNS = """
extern char **environ;
static void *exec_here(void *arguments) { execv(*(char **)arguments, arguments); }
int main(int count, char **arguments) {
    if (count == 1)
        return printf("executed itself\\n") < 0;
    char *command[] = {arguments[1], NULL}, line[99];
    int child, status;

    FILE *pipe = popen(command[0], "r");
    CHECK(fgets(line, sizeof line, pipe) && pclose(pipe) == 0);
    dprintf(1, "%s", line);
    CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
    CHECK(wait(&status) == child && status == 0);
    if (!(child = vfork()))
        execv(command[0], command), _exit(1);
    CHECK(wait(&status) == child && status == 0);

    pthread_create(&(pthread_t){0}, NULL, exec_here, (char *[]){"/proc/self/exe", NULL});
    pause();
}
"""
CHILD = 'int main(void) { printf("child %d\\n", getuid() == geteuid()); }'


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_children_plain_and_hardened(lab, user, linking):
    parent = lab.pair(SPAWNS, linking)
    for child in lab.pair(CHILD, linking, name="child"):
        assert lab.same(*parent, child, user=user) == "child 1\n" * 3 + "executed itself\n"


def test_children_without_address_randomisation(lab):
    _, parent = lab.pair(SPAWNS)
    for child in lab.pair(CHILD, name="child"):
        assert lab.check("setarch", "-R", parent, child).count("child") == 3


def test_many_children_at_once(lab):
    source = """
    static void *spawn(void *unused) {
        for (int i = 0; i < 50; i++) {
            int status, child = fork();
            if (!child)
                _exit(fork() < 0);
            CHECK(waitpid(child, &status, 0) == child && status == 0);
        }
    }
    int main(void) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, spawn, NULL);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    """
    lab.works(source, traced=True)


def test_a_daemon_outlives_its_parent_and_releases_its_pipes(lab, traced):
    source = """
    int main(void) {
        if (fork() || setsid() < 0 || fork())
            return 0;
        close_range(0, ~0u, 0);
        for (int i = 0; i < 3000 && access("go", F_OK); i++)
            usleep(10000);
        mkdir("done", 0700);
    }
    """
    lab.check(lab.pair(source, traced=traced)[1])  # returns once both pipes are closed
    assert not (lab / "done").exists()
    (lab / "go").touch()
    eventually((lab / "done").exists)


@pytest.mark.parametrize(("mode", "phrase"), [(0o4755, "setuid"), (0o2755, "setgid")])
def test_a_privileged_program_is_refused(lab, mode, phrase):
    program = lab.compile(CHILD)
    program.chmod(mode)
    assert_one_line(lab.asc("install", program), 1, phrase)


def test_a_program_with_file_capabilities_is_refused(lab, root):
    program = lab.compile(CHILD)
    lab.check(need("setcap"), "cap_net_raw+p", program)
    assert_one_line(lab.asc("install", program), 1, "capabilities")


def test_a_setuid_child_works_under_root_and_install_warns_of_the_rest(lab, root):
    child = lab.compile(CHILD, name="child")
    os.chown(child, NOBODY, NOBODY)
    child.chmod(0o4755)
    parent = lab.pair("int main(int c, char **v) { execv(v[1], v + 1); }")
    assert "setuid ones gain no privilege unless root started it" in lab.warnings
    if os.statvfs(child).f_flag & os.ST_NOSUID:
        pytest.skip("needs a temporary folder that is not mounted nosuid")
    assert lab.same(*parent, child) == "child 0\n"


def test_a_root_program_that_gives_up_root(lab, root):
    source = "int main(int c, char **v) { CHECK(setuid(65534) == 0); execv(v[1], v + 1); }"
    parent = lab.pair(source)
    assert lab.same(*parent, lab.pair(CHILD, name="child")[1]) == "child 1\n"


def container(*options):
    return [need("bwrap"), "--dev-bind", "/", "/", *options]


def test_pid_1_of_a_namespace_sees_no_helper(lab, traced):
    source = """
    int main(void) {
        if (!fork())
            return 0;
        int children = 0;
        while (wait(NULL) > 0)
            children++;
        printf("pid %d, %d child", getpid(), children);
    }
    """
    _, hardened = lab.pair(source, traced=traced)
    options = container("--unshare-pid", "--as-pid-1", "--proc", "/proc")
    assert lab.check(*options, hardened) == "pid 1, 1 child"


def test_root_with_no_capabilities(lab, traced, root):
    _, hardened = lab.pair(CHILD, traced=traced)
    assert lab.check(*container("--cap-drop", "ALL"), hardened) == "child 1\n"


def test_a_container_without_proc_is_told_so(lab):
    assert_one_line(lab.run(*container("--tmpfs", "/proc"), lab.pair(CHILD)[1]), 126, "/proc")


def test_another_namespaces_proc_is_enough_for_the_filter_alone(lab):
    options = container("--unshare-pid")
    assert lab.check(*options, lab.pair(CHILD)[1]) == "child 1\n"
    assert_one_line(lab.run(*options, lab.pair(CHILD, traced=True)[1]), 126, "PID namespace")


def test_a_read_only_store(lab, traced):
    _, hardened = lab.pair(CHILD, traced=traced)
    assert (
        lab.check(*container("--ro-bind", lab.store.path, lab.store.path), hardened) == "child 1\n"
    )
