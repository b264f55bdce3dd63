"""Many files in one directory become one pattern, unless that would allow too much."""

from policygen.learning.directories import merge_directories
from policygen.syscalls.operations import Access

READ, WRITE = Access.READ, Access.WRITE


def test_directories_are_widened_with_care(lab):
    def merged(directory, secrets=()):
        uses = {f"{directory}/{n}.txt": READ for n in range(9)} | {
            f"{directory}/0.txt": READ | WRITE
        }
        return merge_directories(uses, set(secrets))

    assert merged("/srv/app") == {"/srv/app/*.txt": READ, "/srv/app/0.txt": WRITE}
    assert [len(merged(shared)) for shared in ("/etc", "/tmp", "/home/ann", "/var/log")] == [9] * 4
    tree = {f"{lab.directory}/{a}/{b}": READ for a in "abc" for b in "xyz"}
    assert merge_directories(tree, set()) == {f"{lab.directory}/**": READ}
    lab.write("d/server.key", "")
    assert merge_directories(tree, set()) == tree
