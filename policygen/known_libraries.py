"""Two facts about system libraries that hold by their source, and that no binary can show."""

from policygen.facts import Facts

# In glibc, a run of function pointers that code names by its first word is an object of its own.
# Elsewhere it may be the middle of an array, so there every pointer in data counts as reachable.
# The tests hold this against glibc's debug symbols.
GLIBC = "libc.so.6"

_LIBCAP = "libcap.so.2"


def keeps_pointer(facts: Facts, function: int) -> bool:
    """Whether only the library itself calls this function through a pointer.

    libcap reaches syscall() through a private table, so that libpsx can put its own functions
    there, and always with a constant number.
    """
    is_exported = any(function in versions.values() for versions in facts.exports.values())
    return facts.dependencies.soname == _LIBCAP and not is_exported
