"""The tracer's window, from which the kernel reads a checked path. The LSM needs none."""

import mmap
import os
from pathlib import Path

import pytest

WINDOW, WINDOW_SIZE, MAP_FIXED = 0x100000, 0x100000, 0x10

pytestmark = pytest.mark.tracer_only("the LSM judges the kernel's own copy")


@pytest.fixture(scope="module")
def ruled(shared_harness):
    return shared_harness.harden(
        'allow: [{call: open, path: "$LAB/t/in/**", access: [read, write]}]'
    )


def place_own_window(driver):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
    return driver.mmap(WINDOW, WINDOW_SIZE, 3, flags, -1, 0)


def elsewhere(driver):
    return driver.mmap(0, 4096, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)


def attach_over(driver):
    segment = driver.shmget(0, 4096, 0o600)
    result = driver.shmat(segment, WINDOW, 0o40000)
    driver.shmctl(segment, 0, 0)
    return result


def write_by_process(driver):
    vectors = [
        address.to_bytes(8, "little") + (1).to_bytes(8, "little")
        for address in (elsewhere(driver), WINDOW)
    ]
    return driver.process_vm_writev(driver.getpid(), vectors[0], 1, vectors[1], 1, 0)


ROUND_THE_WINDOW = {
    "map over it": place_own_window,
    "map into it from below": lambda a: a.mmap(WINDOW - 4096, 8192, 3, 0x22 | MAP_FIXED, -1, 0),
    "unmap": lambda a: a.munmap(WINDOW + 4096, 4096),
    "unmap all below": lambda a: a.munmap(0, 2 * WINDOW),
    "protect": lambda a: a.mprotect(WINDOW, 4096, 3),
    "protect with a key": lambda a: a.pkey_mprotect(WINDOW, 4096, 3, -1),
    "move away": lambda a: a.mremap(WINDOW, 4096, 4096, 3, elsewhere(a)),
    "move onto it": lambda a: a.mremap(elsewhere(a), 4096, 4096, 3, WINDOW),
    "leave out of a fork": lambda a: a.madvise(WINDOW, 4096, mmap.MADV_DONTFORK),
    "shared memory": attach_over,
    "process_vm_writev": write_by_process,
}


@pytest.mark.parametrize("way", ROUND_THE_WINDOW)
def test_ways_round_the_window(ruled, way):
    with ruled.run(hardened=False) as driver:
        assert place_own_window(driver) == WINDOW
        assert isinstance(ROUND_THE_WINDOW[way](driver), int)
    with ruled.run() as driver:
        assert ROUND_THE_WINDOW[way](driver) == "EACCES"
        maps = Path(f"/proc/{driver.process.pid}/maps").read_text()
        assert maps.startswith("00100000-00200000 r--s")


def test_the_window_resists_even_where_proc_is_allowed(harness, root):
    harness.harden('allow: [{call: open, path: "/**", access: [read, write]}]')
    with harness.run(hardened=False) as driver:
        place_own_window(driver)
        assert driver.mprotect(WINDOW, 4096, 1) == 0
        assert driver.pwrite64(driver.open("/proc/self/mem", os.O_RDWR), "x", 1, WINDOW) == 1
    with harness.run() as driver:
        assert driver.pwrite64(driver.open("/proc/self/mem", os.O_RDWR), "x", 1, WINDOW) == "EIO"
        assert driver.open("/proc/self/map_files/100000-200000", os.O_RDWR) == "EACCES"
        with open(f"/proc/{driver.process.pid}/map_files/100000-200000", "r+b", 0) as window:
            for change in (window.write, lambda _: window.truncate(0)):
                with pytest.raises(PermissionError):
                    change(b"x")


def test_memory_beside_the_window_is_free(ruled):
    with ruled.run() as driver:
        assert (driver.munmap(0, 4096), driver.madvise(0, 0, 0)) == (0, 0)
        assert driver.mmap(2 * WINDOW, 4096, 3, 0x22 | MAP_FIXED, -1, 0) == 2 * WINDOW


def test_a_process_that_closes_itself_to_the_tracer_gets_no_file(ruled, unprivileged):
    tree = ruled.fresh("t", {"in/dir/file": "", "out/file": "secret"})
    with ruled.run(user=unprivileged) as driver:
        assert driver.opens(tree / "in/dir/file") == "ok"
        assert driver.prctl(4, 0) == 0
        assert driver.opens(tree / "in/dir/file") == driver.opens(tree / "out/file") == "EACCES"
