"""`make tightness` counts the calls and arguments that the policies of Debian's programs allow."""

from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import click

from asc.install.parallel import in_parallel
from asc.store.store import Store
from benchmarks.harness.workspace import output_of
from policygen.derive import derive
from policygen.elf.file import read_elf
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.libraries import Libraries, Scope
from policygen.policy import Policy
from policygen.policy.recipe import Recipe
from policygen.syscalls.table import BY_NUMBER

# Each subject's program, as a pattern below /usr.
_PATTERNS = {
    **{name: f"bin/{name}" for name in ("gzip", "ls", "bash", "top", "sqlite3", "openssl", "curl")},
    **{name: f"bin/{name}" for name in ("redis-server", "memcached")},
    **{name: f"sbin/{name}" for name in ("nginx", "apache2", "lighttpd", "named", "sshd")},
    **{name: f"sbin/{name}" for name in ("haproxy", "dnsmasq", "cron")},
    "php-fpm": "sbin/php-fpm*",
    **{f"postfix-{name}": f"lib/postfix/sbin/{name}" for name in ("master", "smtpd", "local")},
    "postgres": "lib/postgresql/*/bin/postgres",
}
_SUBJECTS = (*_PATTERNS, "coreutils")
# SysPart's published counts. They leave out plug-ins, and name services other than libc's own.
_SYSPART = {
    "nginx": 108,
    "redis-server": 92,
    "apache2": 92,
    "memcached": 98,
    "lighttpd": 95,
    "named": 112,
}
_WITHOUT_PLUGINS = MetaPolicy(libraries=Libraries(Scope.LISTED), name_services=("files", "dns"))
_HEADINGS = ("Calls", "Plug-ins", "Constrained arguments", "Calls without plug-ins", "SysPart")


@dataclass(frozen=True)
class Tightness:
    calls: int
    plugins: int
    constrained: int
    # The number of arguments that aren't pointers, summed over each call of each site.
    scalars: int

    @staticmethod
    def of(policy: Policy) -> "Tightness":
        grants = [grant for item in policy.objects for grant in item.grants]
        calls = (BY_NUMBER[grant.number] for grant in grants if grant.number in BY_NUMBER)
        return Tightness(
            len(policy.allowed_calls()),
            len(policy.plugins),
            sum(len(grant.constraints) for grant in grants),
            sum(len(call.scalar_arguments()) for call in calls),
        )


def _programs(name: str) -> list[Path]:
    if name == "coreutils":
        listed = map(Path, output_of("dpkg", "--listfiles", name).splitlines())
        return sorted({path.resolve() for path in listed if path.parent.name in ("bin", "sbin")})
    if not (found := [path.resolve() for path in Path("/usr").glob(_PATTERNS[name])]):
        raise click.ClickException(f"{name} is not installed; `make tightness` has a root with it")
    return found


def _measure(job: tuple[Path, MetaPolicy]) -> Tightness:
    program, meta = job
    store = Store.default()
    outcome, _ = derive(read_elf(program), meta, Recipe(), store.path, store.facts, None)
    return Tightness.of(outcome.policy)


def _row(name: str) -> list[str]:
    programs = _programs(name)
    default = list(in_parallel(_measure, [(program, MetaPolicy()) for program in programs]))
    comparison = ["", ""]
    if name in _SYSPART:
        comparison = [str(_measure((programs[0], _WITHOUT_PLUGINS)).calls), str(_SYSPART[name])]
    return [
        f"{name}, the mean of {len(programs)}" if len(programs) > 1 else name,
        f"{mean(t.calls for t in default):.3g}",
        f"{mean(t.plugins for t in default):.0f}",
        f"{sum(t.constrained for t in default) / sum(t.scalars for t in default):.0%}",
        *comparison,
    ]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_SUBJECTS))
def main(names: tuple[str, ...]) -> None:
    """Print the table of docs/reference/evaluation.md, or the rows for NAMES."""
    click.echo(f"| | {' | '.join(_HEADINGS)} |")
    click.echo("|---|" + "--:|" * len(_HEADINGS))
    for name in names or _SUBJECTS:
        click.echo(f"| {' | '.join(_row(name))} |")


if __name__ == "__main__":
    main()
