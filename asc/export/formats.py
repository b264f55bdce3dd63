"""Lists the formats of `asc export`, and renders a policy in one of them."""

from asc.export import oci, systemd
from asc.export.losses import losses
from asc.export.profile import flatten
from rewriter.hardened import Hardened

FORMATS = {"oci": oci, "systemd": systemd}


def export(hardened: Hardened, format_name: str) -> tuple[str, list[str]]:
    """Returns the profile's text, and the warnings that go with it."""
    target = FORMATS[format_name]
    profile = flatten(hardened, target.LAUNCHER_CALLS)
    lost = [*losses(hardened, profile), *target.losses(profile)]
    warnings = [*(f"the export loses {loss}" for loss in lost), target.NOTE]
    return target.render(profile, lost), warnings
