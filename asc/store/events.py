"""Defines the fields of a log event, and the explanation of each kind of refusal.

The C build generates tables from this module, so it may import only the standard library.
"""

from dataclasses import dataclass

EVENT_VERSION = 1
LOG_NAME = "log.jsonl"
# The log is renamed to LOG_NAME.1 at this size, so at most two files exist.
LOG_LIMIT = 1 << 20
# While the store has this socket, the events of system services go to it instead of the log.
COLLECTOR_NAME = "events.sock"

FIELDS = (
    "version",
    "time",
    "pid",
    "program",
    "call",
    "number",
    "arguments",
    "object",
    "site",
    "rule",
    "reason",
    "action",
    "next",
    "target",
    "access",
    "caller",
    "source",
    "state",
    "variable",
    "stored",
    "loaded",
    "load",
    "finding",
    "aftermath",
)


@dataclass(frozen=True)
class Explanation:
    reason: str
    next_step: str


_SUSPECT = "if the program did nothing wrong, install it with --mode audit and report the log"

RULES = {
    "site": Explanation(
        "the program's code makes no system call from this address",
        _SUSPECT,
    ),
    "number": Explanation("this site never makes this call", _SUSPECT),
    "argument": Explanation("an argument contradicts the program's own code", _SUSPECT),
    "abi": Explanation(
        "32-bit and x32 system calls are never allowed",
        "rebuild the program to use the 64-bit system calls",
    ),
    "deny": Explanation(
        "the meta-policy denies this call",
        "to allow it, take it out of `deny` and install again",
    ),
    "escape": Explanation(
        "this call would get past the tracer",
        "run what needs it, such as LeakSanitizer, outside a hardened program's process tree",
    ),
    "library": Explanation(
        "this library is not part of the policy",
        "list it under `libraries` and install again",
    ),
    "hidden": Explanation(
        "the process is closed to the tracer, which can't tell what is loaded at this address",
        "preload the library, or start the program with CAP_SYS_PTRACE",
    ),
    "stale": Explanation(
        "this library has changed, so the policy is stale",
        "run `asc refresh` on the program, and start it again",
    ),
    "unsealed": Explanation(
        "the program has not been sealed on this host",
        "run `asc refresh` on it as the store's owner, and start it again",
    ),
    "path": Explanation(
        "no rule allows this use of this path",
        "to allow it, add an entry under `allow`, or run `asc learn`, and install again",
    ),
    "address": Explanation(
        "no rule allows this address",
        "to allow it, add an entry under `allow`, or run `asc learn`, and install again",
    ),
    "state": Explanation(
        "a state rule has no move for this call now",
        "if the program did nothing wrong, add a move or raise its limit, and install again",
    ),
    "bypass": Explanation(
        "this call would get round the path and address rules",
        "do it before the program starts, or take out those rules",
    ),
    "secret": Explanation(
        "no hardened program may reach the store's key or the kernel verifier's maps",
        "do this from a program that is not hardened, nor started by one with rules or `children`",
    ),
    "unnamed": Explanation(
        "this file has no name below the process's root, or one that is too long to check",
        "use it by a path of at most 4,095 bytes in the program's own mount namespace",
    ),
    "files": Explanation(
        "the kernel verifier follows at most 100 open files of a process for its state rules",
        "narrow the path of the move on `close`, or run the program without ascd",
    ),
    "protected": Explanation(
        "only an intact hardened program may run from a path that ascd protects",
        "run `asc verify` on the file and `asc status` for ascd, and harden the original again",
    ),
    "lost": Explanation(
        "ascd has dropped events that came too fast; `target` says how many",
        "look for a program that is refused again and again",
    ),
    "data": Explanation(
        "a protected variable has been corrupted",
        "look for an overflow into it; if install warned that its address escapes, the store may "
        "be a correct one, which has to be listed under `protect`",
    ),
    "capacity": Explanation(
        "the program has recorded more words than can be remembered",
        "have it call asc_forget on the memory that it frees",
    ),
    "worker": Explanation(
        "the worker that checks the program's access log has died",
        "start the program again, and let nothing kill asc-tracer",
    ),
    "flagged": Explanation(
        "a check has flagged this file",
        "look at the file, which is in the quarantine if the program wrote it; if it is harmless, "
        "correct the check's signatures",
    ),
    "unchecked": Explanation(
        "a check could not be completed",
        "fix what the finding names, and start the program again; a file that it had just "
        "written is still in its place, unchecked",
    ),
    "leak": Explanation(
        "a secret has been in the program's memory",
        "find out how it got there; the finding names the instruction that stored it",
    ),
    "taint": Explanation(
        "input has decided where the program jumps",
        "look for an overflow into the return address or the function pointer that the finding's "
        "instruction uses",
    ),
    "divergence": Explanation(
        "a replay has not done what the program did, so its checks prove nothing",
        "look for what the replay can't repeat, such as rdrand, code that changes itself, or a "
        "mapped file that is being written; or take out `check: secret` and `check: taint`",
    ),
    "unreadable": Explanation(
        "the tracer can't read this process or map its argument buffer, so nothing can be checked",
        "give the program CAP_SYS_PTRACE and a `ulimit -f` of 12 KiB, or use `paths: landlock`",
    ),
    "tracer": Explanation(
        "asc's tracer made this call itself, and its own filter doesn't allow it",
        "report the log as a fault in asc; if the program may be under attack, restart it",
    ),
    # A hardened file's runtime knows the rules by their position, so new ones go last.
    "load": Explanation(
        "this library was not analysed, and the policy doesn't cover it",
        "if the program needs it, add it with `asc seal --library`, and start the program again",
    ),
    "changed": Explanation(
        "this library has changed since the start, and the policy doesn't cover its new version",
        "run `asc refresh` on the program, and start it again",
    ),
    "lookup": Explanation(
        "the policy doesn't cover this symbol",
        "if the program needs it, add it with `asc seal --symbol`, and start the program again",
    ),
    "signal": Explanation(
        "the program may signal only itself and its descendants",
        "to allow it, take out `signals: own` and install again",
    ),
    "child": Explanation(
        "none of the programs under `children` makes this call, or the meta-policy denies it",
        "if this child should run, list it under `children`; if it is listed and has been "
        "upgraded, run `asc refresh` on its parent",
    ),
    "unlisted": Explanation(
        "this program is not listed under `children`",
        "to allow it, list it there, or run `asc learn`, and install again",
    ),
}
