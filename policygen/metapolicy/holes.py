"""A hole is a path or an address that a meta-policy requires, and that nothing supplies yet."""

from dataclasses import dataclass

from policygen.syscalls.operations import FILES, Access, Family


@dataclass(frozen=True)
class Hole:
    call: str  # as a rule names it
    families: Family
    access: Access
    caller: str | None  # if one is required, and the stack can show it
    description: tuple[str, ...]


def rule_name(family: Family, restricted: Family) -> tuple[str, Family]:
    """The call by which a new rule should go, so that it restricts nothing more."""
    if family & FILES and Family.OPEN & restricted:
        return "open", FILES
    return str(family.name).lower(), family
