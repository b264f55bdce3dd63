"""The two Debian systems that the tests boot, with this checkout's asc or with its package."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from asc.store.locations import SYSTEM_STORE
from asc.store.store import Store
from tests.support.paths import ASC, CHECKOUT
from tests.system.distributions.chroot import Chroot
from tests.system.distributions.own_package import current_package
from tests.system.services.container import Container, booted, root_with

# The name of yara's library differs between releases, so the list names the command that needs it.
_NEEDED_BY_ASC = "libbpf1 libsodium23 python3 yara"
_TOOLS = "curl logrotate openssh-client openssl procps strace"
_NGINX = "nginx libnginx-mod-http-echo libnginx-mod-stream"
_SMALL = f"{_NGINX} openssh-server redis-server {_NEEDED_BY_ASC} {_TOOLS}".split()
_SERVICES = "apache2 bind9 cron dnsmasq haproxy lighttpd memcached php-fpm postfix postgresql"
_COMMANDS = "bind9-dnsutils libfcgi-bin sqlite3"
_PLUGINS = "bash-builtins libnuma1 libsqlite3-mod-impexp lua-lpeg postfix-pcre"
# CI has time only for the small system.
PACKAGES = {"small": _SMALL, "large": _SMALL + f"{_SERVICES} {_COMMANDS} {_PLUGINS}".split()}


def root_of(name: str) -> Chroot:
    return root_with(name, PACKAGES[name])


def _booted(name: str, read_only: list[Path], facts: Path) -> AbstractContextManager[Container]:
    """The cache `facts` names its entries by content, so it suits any root."""
    return booted(root_of(name), read_only, {facts.resolve(): Store(SYSTEM_STORE).facts})


@contextmanager
def system(name: str, facts: Path) -> Iterator[Container]:
    """Boots a system that runs the checkout's asc."""
    # The container's own Python runs the checkout, which is much quicker than building a package.
    libraries = [Path(path) for path in sys.path if path.endswith("site-packages")]
    read_only = [CHECKOUT, Path(sys.prefix), *filter(Path.exists, libraries)]
    with _booted(name, read_only, facts) as container:
        container.check(f"ln -s {ASC} {ASC}-install /usr/local/bin")
        yield container


@contextmanager
def packaged_system(name: str, facts: Path) -> Iterator[Container]:
    """Boots a system and installs the result of `make deb`. It can't see the checkout's asc."""
    with _booted(name, [Path(__file__).parent], facts) as container:
        shutil.copy(current_package(), container / "/root/asc.deb")
        container.check("dpkg --install asc.deb")
        yield container
