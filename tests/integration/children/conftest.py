import pytest

from tests.support.lab import Lab
from tests.support.paths import CHECKOUT

# Runs its arguments in a child, and prints how that has ended.
LAUNCHER = """
int main(int count, char **arguments) {
    int child, status, error = posix_spawnp(&child, arguments[1], 0, 0, arguments + 1, environ);
    if (error)
        return printf("%s\\n", strerror(error)), 0;
    CHECK(waitpid(child, &status, 0) == child);
    printf(WIFEXITED(status) ? "status %d\\n" : "killed\\n", WEXITSTATUS(status));
}
"""


@pytest.fixture(scope="session")
def launchers():
    """One launcher gets an address zone, and the other a tracer."""
    lab = Lab()
    return {
        "zone": lab.compile(LAUNCHER, name="zone"),
        "tracer": lab.compile(LAUNCHER, name="tracer", traced=True),
    }


@pytest.fixture(params=["zone", "tracer"])
def launcher(request, launchers):
    return launchers[request.param]


@pytest.fixture(scope="session")
def open_socket():
    return Lab().compile(CHECKOUT / "samples/children/open_socket.c", name="open_socket")
