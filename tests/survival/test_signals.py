import os
import signal

from tests.support import status_field


def test_a_handler_that_writes_on_any_thread(lab, traced):
    source = """
    static void handle(int number) { SAY("handled"); }
    static void *raise_here(void *unused) { raise(SIGUSR1); }
    int main(void) {
        pthread_t thread;
        signal(SIGUSR1, handle);
        raise_here(NULL);
        pthread_create(&thread, NULL, raise_here, NULL);
        return pthread_join(thread, NULL);
    }
    """
    assert lab.works(source, traced=traced) == "handled\n" * 2


def test_a_fast_timer_causes_no_eintr(lab):
    source = """
    static volatile int ticks;
    static void tick(int number) { ticks++; }
    int main(void) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
        while (ticks < 200) {
            int fd = open("/dev/null", O_RDONLY);
            CHECK(fd >= 0 && close(fd) == 0);
        }
    }
    """
    original, hardened = lab.pair(source)
    lab.same(original, hardened)
    # As a plain child, its every call goes through the tracer.
    _, parent = lab.pair("int main(int c, char **v) { execv(v[1], v + 1); }", name="parent")
    lab.check(parent, original)


def test_ignored_signals_neither_interrupt_a_wait_nor_prolong_it_for_ever(lab, traced):
    source = """
    #include <sys/epoll.h>
    int main(void) {
        int parent = getpid(), child = fork();
        while (!child && kill(parent, SIGWINCH) == 0)
            usleep(2000);
        if (!child)
            return 0;
        sigset_t none;
        sigemptyset(&none);
        CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 100) == 0);
        CHECK(sigtimedwait(&none, NULL, &(struct timespec){0, 100000000}) < 0 && errno == EAGAIN);
        return kill(child, SIGKILL);
    }
    """
    lab.works(source, traced=traced)


def test_a_handled_signal_still_interrupts(lab, traced):
    source = """
    #include <sys/epoll.h>
    static void handle(int number) {}
    int main(void) {
        signal(SIGALRM, handle);
        ualarm(20000, 20000);
        CHECK(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 60000) < 0);
        CHECK(errno == EINTR);
    }
    """
    lab.works(source, traced=traced)


def test_a_handler_for_sigsys(lab):
    source = """
    static void handle(int number) { SAY("handled"); }
    int main(void) { CHECK(signal(SIGSYS, handle) == SIG_DFL); return raise(SIGSYS); }
    """
    assert lab.works(source) == "handled\n"


def test_deaths_look_the_same(lab, traced):
    original, hardened = lab.pair("int main(int c, char **v) { raise(atoi(v[1])); }", traced=traced)
    for number in (signal.SIGSYS, signal.SIGTRAP, signal.SIGSEGV, signal.SIGTERM):
        result = lab.run(hardened, str(number.value))
        assert result == lab.run(original, str(number.value))
        assert result.status == -number


def test_a_service_manager_terminates_every_process_at_once(lab):
    source = """
    int main(void) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, SIGTERM);
        sigprocmask(SIG_BLOCK, &set, NULL);
        SAY("ready");
        sigwaitinfo(&set, NULL);
        usleep(200000);
        return system("echo shut down in good order");
    }
    """
    with lab.start(lab.pair(source)[1]) as process:
        process.stdout.readline()
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            os.kill(int(status_field(process.pid, "TracerPid")), number)
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("shut down in good order\n", 0)
