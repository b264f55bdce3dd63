"""A program can't change the argument buffer, from which the kernel reads a checked path."""

import mmap
import os
from pathlib import Path

import pytest

BUFFER, BUFFER_SIZE, MAP_FIXED = 0x100000, 0x100000, 0x10

pytestmark = pytest.mark.tracer_only("the LSM checks the kernel's own copy")


@pytest.fixture(scope="module")
def ruled(shared_harness):
    return shared_harness.harden(
        'allow: [{call: open, path: "$LAB/t/in/**", access: [read, write]}]'
    )


def place_own_buffer(driver):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
    return driver.mmap(BUFFER, BUFFER_SIZE, 3, flags, -1, 0)


def elsewhere(driver):
    return driver.mmap(0, 4096, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)


def attach_over(driver):
    segment = driver.shmget(0, 4096, 0o600)
    result = driver.shmat(segment, BUFFER, 0o40000)
    driver.shmctl(segment, 0, 0)
    return result


def write_by_process(driver):
    vectors = [
        address.to_bytes(8, "little") + (1).to_bytes(8, "little")
        for address in (elsewhere(driver), BUFFER)
    ]
    return driver.process_vm_writev(driver.getpid(), vectors[0], 1, vectors[1], 1, 0)


WAYS_TO_CHANGE_IT = {
    "map over it": place_own_buffer,
    "map into it from below": lambda a: a.mmap(BUFFER - 4096, 8192, 3, 0x22 | MAP_FIXED, -1, 0),
    "unmap": lambda a: a.munmap(BUFFER + 4096, 4096),
    "unmap all below": lambda a: a.munmap(0, 2 * BUFFER),
    "protect": lambda a: a.mprotect(BUFFER, 4096, 3),
    "protect with a key": lambda a: a.pkey_mprotect(BUFFER, 4096, 3, -1),
    "move away": lambda a: a.mremap(BUFFER, 4096, 4096, 3, elsewhere(a)),
    "move onto it": lambda a: a.mremap(elsewhere(a), 4096, 4096, 3, BUFFER),
    "leave out of a fork": lambda a: a.madvise(BUFFER, 4096, mmap.MADV_DONTFORK),
    "shared memory": attach_over,
    "process_vm_writev": write_by_process,
}


@pytest.mark.parametrize("way", WAYS_TO_CHANGE_IT)
def test_each_way_to_change_the_buffer_is_refused(ruled, way):
    with ruled.run(hardened=False) as driver:
        assert place_own_buffer(driver) == BUFFER
        assert isinstance(WAYS_TO_CHANGE_IT[way](driver), int)
    with ruled.run() as driver:
        assert WAYS_TO_CHANGE_IT[way](driver) == "EACCES"
        maps = Path(f"/proc/{driver.process.pid}/maps").read_text()
        assert maps.startswith("00100000-00200000 r--s")


def test_the_buffer_resists_even_where_proc_is_allowed(harness, root):
    harness.harden('allow: [{call: open, path: "/**", access: [read, write]}]')
    with harness.run(hardened=False) as driver:
        place_own_buffer(driver)
        assert driver.mprotect(BUFFER, 4096, 1) == 0
        assert driver.pwrite64(driver.open("/proc/self/mem", os.O_RDWR), "x", 1, BUFFER) == 1
    with harness.run() as driver:
        assert driver.pwrite64(driver.open("/proc/self/mem", os.O_RDWR), "x", 1, BUFFER) == "EIO"
        assert driver.open("/proc/self/map_files/100000-200000", os.O_RDWR) == "EACCES"
        with open(f"/proc/{driver.process.pid}/map_files/100000-200000", "r+b", 0) as buffer:
            for change in (buffer.write, lambda _: buffer.truncate(0)):
                with pytest.raises(PermissionError):
                    change(b"x")


def test_memory_beside_the_buffer_is_free(ruled):
    with ruled.run() as driver:
        assert (driver.munmap(0, 4096), driver.madvise(0, 0, 0)) == (0, 0)
        assert driver.mmap(2 * BUFFER, 4096, 3, 0x22 | MAP_FIXED, -1, 0) == 2 * BUFFER


def test_a_process_that_closes_itself_to_the_tracer_gets_no_file(ruled, unprivileged):
    tree = ruled.fresh("t", {"in/dir/file": "", "out/file": "secret"})
    with ruled.run(user=unprivileged) as driver:
        assert driver.opens(tree / "in/dir/file") == "ok"
        assert driver.prctl(4, 0) == 0
        assert driver.opens(tree / "in/dir/file") == driver.opens(tree / "out/file") == "EACCES"
