"""The calls' types as the tables that monitor/shared/capture/types.h declares."""

from collections.abc import Iterator, Mapping

from policygen.syscalls.call_types import (
    DEFINITIONS,
    NUMBER_SIZES,
    Choice,
    Definition,
    Pointer,
    Type,
    signature,
)
from policygen.syscalls.table import SYSCALLS
from policygen.syscalls.type_rules import faults

_Scope = Mapping[int | str, Type]  # the arguments by position, or the fields by name


def _bound(pointer: Pointer, scope: _Scope, parent: Definition | None) -> str:
    bound = pointer.bound
    at = (
        f"offsetof({parent.c_type}, {bound.key})"
        if parent and bound.source == "field"
        else bound.key
    )
    size = NUMBER_SIZES.get(str(scope.get(bound.key)), 0)
    is_written = bool(parent and bound.key in parent.written)
    return f"{{BY_{bound.source.upper()}, {size}, {bound.uses_result:d}, {is_written:d}, {at}}}"


def _node(kind: Type, scope: _Scope, parent: Definition | None = None) -> str:
    if isinstance(kind, Pointer):
        return (
            f".kind = POINTER, .direction = {kind.direction.upper()}, "
            f".bound = {_bound(kind, scope, parent)}, "
            f".members = &(const struct type){{{_node(kind.element, {})}}}"
        )
    name = kind.switch if isinstance(kind, Choice) else kind
    if name not in DEFINITIONS:
        size = NUMBER_SIZES.get(name)
        return f".kind = NUMBER, .size = {size}" if size else f".kind = {name.upper()}"
    definition = DEFINITIONS[name]
    members = f", .members = members_of_{name}, .count = {len(definition.members)}"
    if isinstance(kind, Choice):
        return f".kind = SWITCH, .bound.at = {kind.selector}{members}"
    structure = f".kind = STRUCTURE, .size = sizeof({definition.c_type})"
    return structure + members if definition.members else structure


def _in_scope(key: int | str, scope: _Scope, parent: Definition | None = None) -> str:
    """A length is left out of a comparison that has the bytes themselves, or their sum."""
    is_implied = any(
        isinstance(other, Pointer)
        and other.bound.source in ("argument", "field")
        and other.bound.key == key
        and (other.direction == "in" or other.element == "data")
        for other in scope.values()
    )
    return _node("unused" if is_implied else scope[key], scope, parent)


def _definition(name: str, definition: Definition) -> Iterator[str]:
    scope = dict[int | str, Type](definition.members.items())
    yield f"static const struct type members_of_{name}[] = {{"
    for key in definition.members:
        place = (
            f".key = (uint32_t)({key})"
            if definition.is_switch
            else f"FIELD({definition.c_type}, {key}), .is_written = {key in definition.written:d}"
        )
        yield f"    {{{_in_scope(key, scope, definition)}, {place}}},"
    yield "};"
    for key, kind in definition.members.items() if not definition.is_switch else ():
        size = (
            8
            if kind in ("token", "handler") or isinstance(kind, Pointer)
            else NUMBER_SIZES.get(str(kind))
        )
        if size:
            yield f'_Static_assert(SIZE_OF({definition.c_type}, {key}) == {size}, "rule 4");'


def types_header() -> Iterator[str]:
    compared = [call for call in SYSCALLS if call.role in ("answered", "repeated")]
    if found := [fault for call in compared for fault in faults(call, DEFINITIONS)]:
        raise SystemExit("\n".join(found))
    for name, definition in DEFINITIONS.items():
        yield from _definition(name, definition) if definition.members else ()
    yield "static const struct signature signatures[] = {"
    for call in (call for call in SYSCALLS if call.role):
        scope = dict[int | str, Type](enumerate(signature(call) if call in compared else ()))
        arguments = ", ".join(f"{{{_in_scope(position, scope)}}}" for position in scope) or "{0}"
        yield f"    [{call.number}] = {{{call.role.upper()}, {{{arguments}}}}},"
    yield "};"
