"""Describes a policy's checks for `asc show`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from policygen.metapolicy.checks import Checks


def describe(checks: Checks) -> dict[str, Any]:
    return {
        "speculate": checks.speculates,
        "workers": checks.workers,
        "worker_user": checks.user,
        "epoch": checks.epoch if checks.replays else None,
        "checks": [
            {
                "check": check.kind,
                "with": list(check.arguments),
                "when": list(check.occasions),
                "paths": list(check.patterns),
                "timeout": check.timeout,
                "source": check.source,
            }
            for check in checks.items
        ],
    }


def lines(report: dict[str, Any]) -> Iterator[str]:
    pace = "while the program goes on" if report["speculate"] else "while the program waits"
    yield f"checks, {pace} (workers: {report['workers'] or 'one for each core'}):"
    for check in report["checks"]:
        when = " and ".join(check["when"])
        where = (
            f"at {when} of {', '.join(check['paths'])}"
            if check["paths"]
            else f"at each {when}, in epochs of {report['epoch']} ms"
        )
        what = f"{shlex.join(check['with'])} {where}".lstrip()
        yield f"  {check['check']:8} {what}  [{Path(check['source']).name}]"
