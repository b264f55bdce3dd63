"""A sandbox for programs that look up names or open sockets, which can reach nothing outside."""

from pathlib import Path

from tests.support.requirements import need

_RESOLVER = Path("/etc/resolv.conf")


def sandboxed(lab, *command):
    """Wraps a command to see only loopback. /dev/vsock is hidden, as no namespace confines it."""
    servers = lab / "resolv.conf"
    if not servers.exists():
        servers.write_text("nameserver 127.0.0.1\n")
    return [
        need("bwrap"),
        *("--unshare-net", "--unshare-uts", "--unshare-ipc", "--unshare-pid", "--die-with-parent"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
        *("--tmpfs", "/run", "--perms", "1777", "--tmpfs", "/tmp"),
        *("--ro-bind", servers, _RESOLVER.resolve()) * _RESOLVER.exists(),
        *("--bind", lab.directory.parent, lab.directory.parent),
        *command,
    ]
