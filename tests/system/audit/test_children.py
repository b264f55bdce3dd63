"""A child that the filter has killed is explained from the kernel's own record."""

from asc.explain.events import explanation
from asc.store.registry import Record, Registry

PARENT = """
int main(int count, char **arguments) {
    if (!fork())
        execv(arguments[1], arguments + 1);
    wait(&count);
    dprintf(1, "%d", WTERMSIG(count));
}
"""


def test_the_killed_child_leads_to_its_parent(lab, await_events):
    helper = lab.compile("int main(void) {}", name="helper")
    original, hardened = lab.pair(PARENT, meta=f"children: [{helper}]")
    # The host has installed the program, so this store has no record of it yet.
    Registry(lab.store).save(Record(hardened, ""))
    # This is an upgrade that asc hasn't seen.
    lab.compile("int main(void) { getsid(0); }", name="helper")
    assert (lab.check(original, helper), lab.check(hardened, helper)) == ("0", "31")
    (event,) = await_events(hardened, 1)
    assert set(explanation(event)) >= {
        f"child:     {helper}",
        "call:      getsid()",
        f"denied by: {lab / 'meta.yaml'}:2",
        "outcome:   the call never ran, and the process was killed",
    }
