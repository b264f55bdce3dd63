"""Facts about system libraries that hold by their source, and that no binary can show."""

from dataclasses import dataclass

from policygen.facts import Facts
from policygen.x86_64.operations import Access

GLIBC = "libc.so.6"
# In these sections of glibc, an address with this alignment that anything names begins an object.
# Elsewhere it may be the middle of an array. The tests hold this against glibc's debug symbols.
GLIBC_TABLE_SECTIONS = (".data.rel.ro", "__libc_IO_vtables", "__libc_subfreeres")
GLIBC_TABLE_ALIGNMENT = 32

_LIBCAP = "libcap.so.2"


def keeps_pointer(facts: Facts, function: int) -> bool:
    """Whether only the library itself calls this function through a pointer.

    libcap reaches syscall() through a private table, so that libpsx can put its own functions
    there, and always with a constant number.
    """
    is_exported = any(function in versions.values() for versions in facts.exports.values())
    return facts.dependencies.soname == _LIBCAP and not is_exported


@dataclass(frozen=True)
class Shortcut:
    """A libc function whose path reaches the system call by way of memory, or is made there."""

    call: str
    access: Access
    argument: int | None = None  # that holds the path itself
    constant: str | None = None
    searches: bool = False  # a name without a slash is looked for along PATH


_READ, _WRITE, _EXECUTE = Access.READ, Access.WRITE, Access.EXECUTE
SHORTCUTS = {
    name: shortcut
    for names, shortcut in {
        "system popen": Shortcut("execve", _EXECUTE, constant="/bin/sh"),
        "posix_spawn": Shortcut("execve", _EXECUTE, 1),
        "posix_spawnp": Shortcut("execve", _EXECUTE, 1, searches=True),
        "execvp execvpe execlp": Shortcut("execve", _EXECUTE, 0, searches=True),
        "fexecve wordexp": Shortcut("execve", _EXECUTE),
        "posix_spawn_file_actions_addopen": Shortcut("openat", _READ | _WRITE, 2),
        "glob glob64 ftw ftw64 nftw nftw64 fts_open fts64_open": Shortcut("openat", _READ),
        "catopen getspnam getspnam_r getspent getutent getutxent": Shortcut("openat", _READ),
        "tmpfile tmpfile64 shm_open sem_open openpty forkpty": Shortcut("openat", _READ | _WRITE),
        "shm_unlink sem_unlink": Shortcut("unlink", _WRITE),
        "posix_openpt getpt": Shortcut("openat", _READ | _WRITE, constant="/dev/ptmx"),
        "getpass": Shortcut("openat", _READ | _WRITE, constant="/dev/tty"),
        "syslog vsyslog __syslog_chk __vsyslog_chk openlog": Shortcut(
            "connect", Access.REACH, constant="/dev/log"
        ),
    }.items()
    for name in names.split()
}

# Their flags follow their path, though libc may add to them on the way.
OPENERS = frozenset(("open", "open64", "openat", "openat64"))
