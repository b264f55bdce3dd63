"""`function-pointers` leaves out each pointer that a correct program may write without a stub."""

import pytest

from tests.integration.protect.guarded import build
from tests.support.results import policy_of

POINTERS = r"""
    typedef int (*action)(const char *);
    action initialised = puts, assigned, only_passed, never_loaded = puts, *holder;
    action given_away, in_data, *volatile points_at = &in_data, for_library;
    struct { char text[8]; action field; } with_buffer;
    action table[4];
    char *not_code = "text";
    void set_from_library(void);
    __attribute__((noipa)) void run(action one) { one("run"); }
    MAIN {
        assigned = only_passed = with_buffer.field = puts;
        holder = &given_away;
        __asm__("" ::: "memory");
        *holder = *points_at = table[count] = puts;
        sscanf("ab", "%s", with_buffer.text);
        set_from_library();
        __asm__("" ::: "memory");
        initialised(not_code), assigned("b"), given_away("c"), in_data("d"), for_library("e");
        with_buffer.field("f"), table[1]("g"), run(only_passed);
    }"""


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie"), ("-fPIC",)], ids=str)
def test_function_pointers_are_taken_only_where_that_is_sound(lab, flags):
    library = "extern void *for_library; void set_from_library(void) { for_library = puts; }"
    flags = (*flags, lab.library("libown.so", library))
    pair = build(lab, POINTERS, "function-pointers", *flags)
    lab.same(*pair)
    report = policy_of(pair[1])["protection"]
    names = {variable["name"] for variable in report["variables"]}
    assert {"initialised", "assigned"} <= names <= {"initialised", "assigned", "only_passed"}
    assert report["left_out"]["a library may write it"] == 1
    assert report["left_out"]["its address escapes"] == 4
    shown = lab.asc("show", pair[1]).out
    assert f"{sum(report['left_out'].values())} function pointers left out" in shown


def test_a_stripped_program_with_nothing_to_cover(lab):
    source = """
        int (*f)(const char *) = puts;
        char text[9] = {1}, *gets(char *);
        MAIN { gets(text); f(text); }"""
    pair = build(lab, source, "function-pointers", "-s")
    assert "nothing is protected" in lab.warnings
    lab.same(*pair, input="hello")


FIXED = ("gcc", "-no-pie", "-fno-pie")
IN_CONSTANTS = "action *const slots[] = {0, &hook, &other}; MAIN { *slots[count] = new; hook(); }"
THROUGH_A_CALL = """APART void set(action *slot) { *slot = new; }
                    void (*volatile setter)(action *) = set; MAIN { setter(&hook); hook(); }"""
SPAN = """struct span { long size; action *first; };
          APART struct span slots(void) { return (struct span){1, &hook}; }"""
# Each program stores `new` in a function pointer in a way that is hard to see, and then calls it.
UNSEEN_STORES = {
    "held beside the code": (IN_CONSTANTS, *FIXED, "-Wl,-z,noseparate-code"),
    "held in constants": (IN_CONSTANTS, *FIXED),
    "held unaligned": (
        """struct __attribute__((packed)) { char kind; action *slot; } option = {1, &hook};
           MAIN { *option.slot = new; hook(); }""",
        *FIXED,
    ),
    "a biased index": (
        """APART void set(long key) { table[key - 4000] = new; }
           MAIN { set(4000 + count); table[1](); }""",
        *FIXED,
    ),
    "an end in data": ("action *top = table + 8; MAIN { *--top = new; table[7](); }", "gcc"),
    "down from the end": (
        """APART void fill(action *end, int n) { while (n--) *--end = new; }
           MAIN { fill(table + 8, count + 1); table[7](); }""",
        "clang",
    ),
    "a cold case": (
        """APART __attribute__((cold)) void rare(void) { puts("rare"); }
           APART void choose(int key, int which) {
               action *slot = which ? &hook : &other;
               puts("start");
               switch (key) {
               case 0: puts("0"); break;          case 1: rare(); *slot = new; break;
               case 2: printf("%d", key); break;  case 3: putchar(3); break;
               case 4: getuid(); break;           case 5: fflush(NULL); break;
               }
               puts("end");
           }
           MAIN { choose(count, count); hook(); }""",
        "gcc",
    ),
    "gcc's retpoline": (THROUGH_A_CALL, "gcc", "-mindirect-branch=thunk"),
    "clang's retpoline": (THROUGH_A_CALL, "clang", "-mretpoline"),
    "half of a result": (
        SPAN
        + """APART void fill(action with, struct span s) { s.first[s.size - 1] = with; }
                  MAIN { fill(new, slots()); hook(); }""",
        "gcc",
    ),
    "a linker's set": (
        """struct command { long flags; action run; } extern __start_commands[];
           __attribute__((section("commands"))) struct command first = {0, old}, second = {0, old};
           APART void replace(struct command *c, int n) { while (n--) c++->run = new; }
           MAIN { replace(__start_commands, count + 1); first.run(); second.run(); }""",
        "gcc",
    ),
    "a resolver": (
        """size_t (*measure)(const char *) = strlen;
           MAIN { if (measure(arguments[0])) new(); }""",
        "gcc",
        "-static-pie",
    ),
}


@pytest.mark.slow_cases("a resolver")
@pytest.mark.parametrize("way", UNSEEN_STORES)
def test_no_false_alarm(lab, way):
    source, compiler, *flags = UNSEEN_STORES[way]
    declarations = """
        typedef void (*action)(void);
        static void old(void) { puts("old"); }
        static void new(void) { puts("new"); }
        action hook = old, other = old;
        long before[8] = {1};
        action table[8] = {[0 ... 7] = old};
        long after[8] = {1};
        """
    pair = build(lab, declarations + source, "function-pointers", *flags, compiler=compiler)
    assert lab.same(*pair).endswith("new\n")
