"""Protected variables work together with path rules, whichever back end enforces the rules."""

import pytest

from tests.integration.protect.guarded import assert_caught, build

SOURCE = r"""
    volatile int is_admin;
    MAIN {
        for (int i = 0; i < 9000; i++) is_admin = is_admin;
        pid_t child = fork();
        if (child == 0) _exit(is_admin);
        CHECK(status_of(child) == 0);
        if (IS_ATTACKED) CORRUPT(is_admin, 1);
        int made = creat(is_admin ? "out/loot" : "out/note", 0600);
        printf("%d %d\n", made > 0, creat(getenv("LC_ALL"), 0600) > 0);
    }"""
RULES = 'allow: [{call: open, path: "$LAB/out/**", access: write}]'


@pytest.mark.parametrize(
    "setting", ["sensitive_calls: hooked", "sensitive_calls: held", "paths: landlock"]
)
def test_variables_and_rules_are_both_enforced(lab, setting):
    (lab / "out").mkdir()
    original, hardened = build(lab, SOURCE, "is_admin", more=f"{RULES}\n{setting}")
    assert lab.check(hardened) == "1 0\n"
    assert_caught(lab.run(hardened, "attack"), "denied creat(")
    assert not (lab / "out/loot").exists()
    assert lab.check(original, "attack") == "1 1\n"
    assert (lab / "out/loot").exists()


def test_under_an_ancestors_rules(lab):
    (lab / "out").mkdir()
    _, child = build(lab, SOURCE, "is_admin", name="child")
    rules = f"""allow:
      - {{call: open, path: "$LAB/out/**", access: write}}
      - {{call: exec, path: "{child}"}}"""
    _, parent = build(lab, "MAIN { execv(arguments[1], arguments + 1); }", None, more=rules)
    assert lab.check(parent, child) == "1 0\n"
    assert_caught(lab.run(parent, child, "attack"))
