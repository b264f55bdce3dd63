"""The LSM hook that sees each call which a deep rule can name.

The C build imports this too, so it needs the standard library alone.
"""

from policygen.syscalls.operations import OPERATIONS, Family
from policygen.syscalls.table import NUMBERS

# Some calls have no security hook, so the kernel verifier sees them only as they return.
FEXIT_HOOK = "fexit"

_BY_FAMILY = {
    Family.OPEN: "file_open",
    Family.TRUNCATE: "path_truncate",
    Family.LINK: "path_link",
    Family.RENAME: "path_rename",
    Family.UNLINK: "path_unlink",
    Family.MKDIR: "path_mkdir",
    Family.MKNOD: "path_mknod",
    Family.CHMOD: "path_chmod",
    Family.CHOWN: "path_chown",
    Family.UTIMES: "inode_setattr",
    Family.XATTR: "inode_setxattr",
    Family.EXEC: "bprm_creds_for_exec",
    Family.CONNECT: "socket_sendmsg",
    Family.BIND: "socket_bind",
}
_BY_NAME = {
    "path_symlink": "symlink symlinkat",
    "path_rmdir": "rmdir",
    "inode_removexattr": "removexattr lremovexattr fremovexattr removexattrat",
    "socket_connect": "connect",
    "socket_listen": "listen",
    "task_alloc": "fork vfork clone clone3",
    FEXIT_HOOK: "close close_range dup2 dup3",
}

# The kernels that asc is tested on have no hook for this call, so under the kernel verifier it
# counts as a bypass.
UNHOOKED = NUMBERS["file_setattr"]

HOOKS = {n: _BY_FAMILY[operation.family] for n, operation in OPERATIONS.items() if n != UNHOOKED}
HOOKS |= {NUMBERS[name]: hook for hook, names in _BY_NAME.items() for name in names.split()}
