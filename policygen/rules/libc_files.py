"""Lists the files that libc functions open by themselves, as of glibc 2.36 and 2.41.

A program may use these files only if it uses the function. base.yaml lists the files that any
program may need, and `PATH_FUNCTIONS` lists the functions whose caller names the file.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from policygen.arch.interface import ISA
from policygen.arch.summaries import Transfer
from policygen.arch.values import constants
from policygen.facts.known_libraries import GLIBC
from policygen.program.reachability import Reference
from policygen.rules.origins import Analysis
from policygen.syscalls.operations import Access, Family

_READ, _WRITE = Access.READ, Access.WRITE
_LOG_CONS = 2

_Condition = Callable[[Reference, Transfer], bool]


@dataclass(frozen=True)
class Widening:
    """The narrowest Landlock rule that lets a function work, and what else that rule allows."""

    pattern: str
    excess: str


@dataclass(frozen=True)
class LibcFiles:
    """The files that a group of libc functions needs."""

    functions: str  # separated by spaces
    patterns: tuple[str, ...]
    access: Access = _READ
    families: Family = Family.OPEN
    widening: Widening | None = None
    excess: str = ""  # what else the patterns allow, since names are chosen at run time
    only_lists: bool = False  # the patterns are directories, whose files aren't opened
    creates: bool = False
    only_in_musl: bool = False  # glibc's version of the function doesn't need them
    # A static program may have no symbols. It contains one of these strings only if it contains the
    # function.
    markers: tuple[str, ...] = ()
    condition: _Condition | None = None  # a call that fails this test opens nothing


def _may_have_flag(position: int, flag: int) -> _Condition:
    def condition(_: Reference, call: Transfer) -> bool:
        values = constants(call.state.registers[ISA.c_arguments[position]])
        return not values or any(value & flag for value in values)

    return condition


def _may_mean_another_thread(reference: Reference, call: Transfer) -> bool:
    """Whether the thread argument may be anything but the result of pthread_self().

    A thread names itself with prctl and opens no file. Rust and most libraries do only that.
    """
    module = reference.module
    source = module.text.control_flow(reference.function).source_of_first_argument(call.address)
    return not any(
        transfer.address == source and str(target).partition("@")[0] == "pthread_self"
        for target, transfers in module.summary(reference.function).transfers.items()
        for transfer in transfers
    )


_THREAD_NAMES = ("/proc/self/task/*/comm",)
_OWN_THREADS = "/proc/self/task/**"
_UNRELIABLE = "the rule fails in a fork and can lapse when memory is short"
_THREAD_NAME_FORMATS = ("/proc/self/task/%u/comm", "/proc/self/task/%d/comm")
_OTHER_TERMINALS = "read and write its user's other terminals, or anyone's if it is root"
_ALL_TERMINALS = Widening("/dev/pts/**", _OTHER_TERMINALS)
_UTMP, _WTMP = ("/var/run/utmp", "/var/run/utmpx"), ("/var/log/wtmp", "/var/log/wtmpx")
_LOGIN_NAME = "getlogin getlogin_r __getlogin_r_chk"
_TERMINAL_NAME = f"ttyname ttyname_r __ttyname_r_chk ttyslot login {_LOGIN_NAME}"
_TMPFILE = LibcFiles(
    "tmpfile tmpfile64",
    ("/tmp/#0",),  # This is the name that rules see for an O_TMPFILE file.
    _READ | _WRITE,
    Family.OPEN | Family.UNLINK,
    Widening("/tmp/**", "use any file in /tmp"),
    markers=("\0tmpf\0", "/tmp/tmpfile_"),
)

LIBC_FILES = (
    LibcFiles(
        "pthread_setname_np",
        _THREAD_NAMES,
        _READ | _WRITE,
        widening=Widening(_OWN_THREADS, f"write to its own memory there, and {_UNRELIABLE}"),
        condition=_may_mean_another_thread,
        markers=_THREAD_NAME_FORMATS,
    ),
    LibcFiles(
        "pthread_getname_np",
        _THREAD_NAMES,
        widening=Widening(_OWN_THREADS, f"read all about its threads, and {_UNRELIABLE}"),
        condition=_may_mean_another_thread,
    ),
    LibcFiles("posix_openpt getpt openpty forkpty", ("/dev/ptmx", "/dev/pts/ptmx"), _READ | _WRITE),
    # glibc gets the terminal through an ioctl, which only Landlock treats as an open.
    LibcFiles("openpty forkpty", (), _READ | _WRITE, widening=_ALL_TERMINALS),
    LibcFiles(
        "openpty forkpty",
        ("/dev/pts/*",),
        _READ | _WRITE,
        widening=_ALL_TERMINALS,
        excess=_OTHER_TERMINALS,
        only_in_musl=True,
    ),
    # ptsname and ctermid return a path that their caller then opens.
    LibcFiles(
        "ptsname ptsname_r __ptsname_r_chk",
        ("/dev/pts/*",),
        _READ | _WRITE,
        widening=_ALL_TERMINALS,
        excess=_OTHER_TERMINALS,
        markers=("/dev/ptmx",),
    ),
    LibcFiles("ctermid", ("/dev/tty",), _READ | _WRITE),
    LibcFiles(_TERMINAL_NAME, ("/dev", "/dev/pts"), only_lists=True),
    _TMPFILE,
    # musl doesn't use O_TMPFILE, and not every file system supports it.
    replace(_TMPFILE, patterns=("/tmp/tmpf*",), excess="use other programs' files with such names"),
    # glob looks for the user's home if HOME is not set.
    LibcFiles(f"{_LOGIN_NAME} glob glob64", ("/proc/self/loginuid",)),
    LibcFiles(
        "setutent getutent getutent_r getutid getutid_r getutline getutline_r setutxent getutxent "
        f"getutxid getutxline {_LOGIN_NAME}",
        _UTMP,
        markers=_UTMP,
    ),
    LibcFiles("pututline pututxline login logout", _UTMP, _READ | _WRITE),
    LibcFiles("login logwtmp", _WTMP, _WRITE),
    LibcFiles("fmtmsg", ("/dev/log",), Access.REACH, Family.CONNECT, markers=("/dev/log",)),
    LibcFiles("openlog", ("/dev/console",), _WRITE, condition=_may_have_flag(1, _LOG_CONS)),
    # These list the open file descriptors if the kernel lacks close_range.
    LibcFiles(
        "closefrom posix_spawn_file_actions_addclosefrom_np", ("/proc/self/fd",), only_lists=True
    ),
    LibcFiles("pidfd_getpid", ("/proc/self/fdinfo/**",)),
    LibcFiles("gethostid", ("/etc/hostid",)),
    LibcFiles("sethostid", ("/etc/hostid",), _WRITE, creates=True),
    LibcFiles("lckpwdf", ("/etc/.pwd.lock",), _WRITE, creates=True),
    LibcFiles("setfsent getfsent getfsspec getfsfile", ("/etc/fstab",)),
    LibcFiles("setttyent getttyent getttynam ttyslot", ("/etc/ttys",)),
    LibcFiles("setusershell getusershell", ("/etc/shells",)),
    LibcFiles("ruserok ruserok_af iruserok iruserok_af", ("/etc/hosts.equiv",)),
    LibcFiles("bindresvport", ("/etc/bindresvport.blacklist",)),
    LibcFiles(
        "setrpcent getrpcent getrpcent_r getrpcbyname getrpcbyname_r getrpcbynumber "
        "getrpcbynumber_r",
        ("/etc/rpc",),
    ),
    LibcFiles("ether_hostton ether_ntohost", ("/etc/ethers",)),
    LibcFiles(
        "setaliasent getaliasent getaliasent_r getaliasbyname getaliasbyname_r", ("/etc/aliases",)
    ),
    LibcFiles("_mcleanup", ("/**/gmon.out",), _WRITE, creates=True),
)

# sem_open makes a semaphore under a random name of this form, links it, and removes the first name.
SEMAPHORE_PREFIX = "/dev/shm/sem."
NEW_SEMAPHORES = LibcFiles(
    "sem_open",
    (f"{SEMAPHORE_PREFIX}*",),
    _READ | _WRITE,
    Family.OPEN | Family.LINK | Family.UNLINK,
    excess="use other programs' semaphores",
    condition=_may_have_flag(1, os.O_CREAT),
)

# Interpreters link these functions whatever their scripts do, so only the meta-policy can allow the
# files.
PASSWORD_FILES = (
    LibcFiles("setspent getspent getspent_r getspnam getspnam_r", ("/etc/shadow",)),
    LibcFiles("setsgent getsgent getsgent_r getsgnam getsgnam_r", ("/etc/gshadow",)),
)


def _may_meet(condition: _Condition, name: str, analysis: Analysis) -> bool:
    """Whether some call of the function may satisfy the condition."""
    reach = analysis.reach
    return analysis.usage.is_named(name) or any(
        reach.may_escape(reference)
        or any(condition(reference, call) for call in reach.transfers(reference))
        for _, reference in analysis.usage.references_to(name)
    )


def _users(files: LibcFiles, analysis: Analysis) -> Iterator[str]:
    names, image = files.functions.split(), analysis.image
    if files.only_in_musl and any(m.facts.dependencies.soname == GLIBC for m in image.modules):
        return
    if files.condition:
        yield from (name for name in names if _may_meet(files.condition, name, analysis))
    else:
        yield from filter(analysis.usage.uses, names)
    if not image.loader and any(m.encode() in image.program.elf.data for m in files.markers):
        yield names[0]


def function_that_needs(files: LibcFiles, analysis: Analysis) -> str | None:
    """Returns one of the group's functions that the program uses, or None if it uses none."""
    return next(_users(files, analysis), None)
