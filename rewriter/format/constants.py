"""The format's constants and limits, and the table's flags."""

from enum import IntEnum, IntFlag

from policygen import limits
from policygen.elf import file as elf
from policygen.syscalls.table import NUMBER_LIMIT

FORMAT_VERSION = 1
PREAMBLE_MAGIC = b"asc-exec"
TABLE_MAGIC = b"asc-seal"

DIGEST_SIZE = 32
KEY_SIZE = 32
TAG_SIZE = 16
SIGNATURE_SIZE = 64
STORE_PATH_SIZE = 480
SEALS_NAME = "seals"
RETIRING_KEY_NAME = "key.old.pub"
RETIRED_KEYS_NAME = "keys.retired"
STAMPS_NAME = "stamps"  # in a deployment's root
REFRESH_SOCKET_NAME = "refresh.sock"

MAX_TABLE_SIZE = 16 << 20
MAX_OBJECTS = 4096
MAX_DESCRIPTORS = 65536
MAX_RULES = 192  # for one descriptor: 32 values for each of six arguments
ANY_NUMBER = 0xFFFFFFFE
NUMBER_COUNT = NUMBER_LIMIT
FAMILY_COUNT = 14
SIGNALS = 1 << FAMILY_COUNT  # stands for `signals: own` among the families of a header
MAX_ALLOWANCES = limits.MAX_ALLOWANCES
MAX_MACHINES = limits.MAX_MACHINES
MAX_MOVES = limits.MAX_MOVES
MAX_STATES = limits.MAX_STATES
MAX_CHECKS = limits.MAX_CHECKS
MAX_WORKERS = limits.MAX_WORKERS
MAX_TIMEOUT = limits.MAX_TIMEOUT
SAME_STATE = 0xFFFFFFFF
REDIRECT_SIZE = 32
MAX_DISPLACED = 24  # the bytes that one detour may move
LOAD_CHECKS_OFFSET = 8  # where the `LoadChecks` record lies among the strings
PT_HIDDEN_INTERP = elf.PT_HIDDEN_INTERP
MIN_RESIDENT_PAGES = limits.MIN_RESIDENT_PAGES

# Each use of the key hashes under its own label, so no tag can stand in for another.
MAC_KEY_LABEL = b"asc mac key 1"
SIGNING_KEY_LABEL = b"asc signing key 1"
RECIPIENT_KEY_LABEL = b"asc recipient key 1"
HEADER_LABEL = b"asc header 1"
DESCRIPTOR_LABEL = b"asc descriptor 1"


class Flag(IntFlag):
    AUDIT = 1  # explain violations and let them through
    TRACER = 2  # the filter alone can't enforce this policy, without the runtime's detours
    KILL_DENIED = 4  # a denied call kills, instead of failing with EACCES
    PLUGINS = 8  # libraries that were not analysed may be loaded, and may make calls
    KEEP_SIGSYS = 16  # the language runtime may not replace asc's SIGSYS handler
    LEARN = 32  # for `asc learn`: audit in silence, into a log that is never rotated
    CALLERS = 64  # the stack is unwound to find the caller of a call under a deep rule
    KERNEL = 128  # the LSM can enforce all of its deep rules, so ascd may admit it
    TRACER_BESIDE_KERNEL = 256  # the policy needs a tracer even when the LSM enforces its rules
    # This flag is never stored. It is set while the LSM enforces path or address rules, so that the
    # calls which would bypass them are refused.
    GUARDED = 512
    HOLDS = 1024  # the tracer holds each sensitive call until the access log is checked
    SPECULATES = 2048  # the program goes on while its checks are pending
    SCANS_OPENS = 4096  # some check scans files as they are opened
    NUMBERS_WHEN_STALE = 8192  # when stale, the program starts with a numbers-only policy
    UNSEALED = 16384  # hardened for a package: it has no sites, and a checksum for a signature
    EPOCHS = 32768  # some check replays the program, so the tracer sees every call
    PAGED = 65536  # its code is decrypted page by page, so each fork must be shown to the pager
    NO_LATE_SITES = 131072  # unsealed, and known to load no library later that has sites
    DETOURS = 1 << 18  # a runtime that installs the table's detours needs no tracer
    ZONE = 1 << 19  # it can execute others, so its filter binds only its own address zone
    FREQUENT_BY_NUMBER = 1 << 20  # `site_checks: critical`
    IO_URING = 1 << 21  # `io_uring: allow`
    LOAD_CHECKS = 1 << 22  # the runtime checks each library that is loaded and was not analysed
    CHECKS_UPGRADES = 1 << 23  # a changed late library is checked too, and doesn't stop a start
    SERVICE = 1 << 24  # it is a service copy, and a `Service` record ends the strings
    REDIRECTS = 1 << 25  # that copy can reach libc's execve, which the runtime must divert


class VerifyStatus(IntEnum):
    """The exit status of `asc-verifier check`."""

    PASSED = 0
    FAILED = 1
    STALE = 3
    UNSEALED = 4
