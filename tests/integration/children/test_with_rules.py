"""The list and the bound hold beside path rules, under the tracer and under ascd."""

import pytest

# The helper reads a file, and executes its other arguments. No analysis sees its number for getsid.
HELPER = """
int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "getsid")) {
        char *code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < 8; i++)
            code[i] = "\\x47\\x83\\xff\\xff\\xff\\xf0\\xfa\\x3c"[i] ^ (count ? 0xff : 0);
        return ((long (*)(int))code)(0) < 0;
    }
    if (open(arguments[1], O_RDONLY) < 0)
        return errno;
#ifdef EXECUTES
    if (count > 2)
        return execv(arguments[2], arguments + 2), errno;
#endif
    return 0;
}
"""


@pytest.mark.slow_cases("executes")
@pytest.mark.parametrize("kind", ["leaf", "executes"])
def test_a_child_keeps_to_the_rules_the_list_and_the_bound(lab, launchers, kind):
    original, public, secret = launchers["zone"], lab.write("public", ""), lab.write("secret", "")
    helper = lab.compile(HELPER, *["-DEXECUTES"] * (kind == "executes"), name="helper")
    hardened = lab.harden(
        original, f"children: [{helper}]\nallow: [{{call: open, path: {public}}}]"
    )
    assert lab.same(original, hardened, helper, public) == "status 0\n"
    refusals = {
        (helper, secret): "status 13\n",
        (helper, "getsid"): "killed\n",
        ("/bin/true",): "Permission denied\n",
    }
    if kind == "executes":
        refusals[helper, public, "/bin/true"] = "status 13\n"
    for command, outcome in refusals.items():
        assert lab.check(original, *command) == "status 0\n"
        assert lab.check(hardened, *command) == outcome
