"""Routines that pick a child through C++'s virtual calls."""

from tests.integration.soundness.generator.source import CLASSES, keyed, letter, needs

_OTHERWISE_COMPILED = '__attribute__((used, optimize("O1")))'


def _routine(source, stem, children, classes, statements):
    if source.chance(0.5):
        classes = f"namespace {{\n{classes}}}"
    source.verbatim(classes, CLASSES)
    cases = "".join(f"case '{letter(i)}': {{ {text} }}\n" for i, text in enumerate(statements))
    body = f"switch (KEY()) {{\n{cases}}}\nabort();"
    return source.routine(stem, body, keyed(children), unit=CLASSES)


def _hierarchy(source, children, member="long run(long v) override {{ return {}(v); }}"):
    """Declares a base class, and a class for each child. A second base makes thunks necessary."""
    base, extra = source.name("base"), source.name("extra")
    text = f"""
struct {base} {{ virtual long run(long) {{ return 0; }} virtual ~{base}() = default; }};
struct {extra} {{ virtual long spare() {{ return RAW(SYS_getgid, 0, 0, 0, 0, 0, 0); }} }};
"""
    names = [source.name("derived") for _ in children]
    for name, child in zip(names, children, strict=True):
        bases = source.pick(base, f"{extra}, {base}", f"{extra}, virtual {base}")
        text += f"struct {name} : {bases} {{ {member.format(child.name, name)} }};\n"
    return base, names, text


@needs("c++")
def virtual_call(source, children):
    base, names, text = _hierarchy(source, children)
    statements = []
    for name in names:
        # Only data points to the table of a global object.
        text += f"{name} the_{name};\n"
        # Dead code may name another place in the table than the live code does.
        text += f"{_OTHERWISE_COMPILED} void *dead_{name}() {{ return new {name}; }}\n"
        instance = source.pick(f"new {name}", f"&the_{name}")
        statements.append(f"return HIDE(({base} *){instance})->run(v);")
    return _routine(source, "virtual_call", children, text, statements)


@needs("c++")
def member_pointer(source, children):
    base, names, text = _hierarchy(source, children)
    text += f"long ({base}::*volatile member_{base})(long) = &{base}::run;\n"
    statements = [
        f"{n} object; return (HIDE(({base} *)&object)->*member_{base})(v);" for n in names
    ]
    return _routine(source, "member_pointer", children, text, statements)


@needs("c++")
def virtual_destructor(source, children):
    base, names, text = _hierarchy(source, children, "long v; ~{1}() {{ {0}(v); }}")
    owner = source.pick("unique_ptr", "shared_ptr")
    statements = [
        f"auto p = new {name}; p->v = v; std::{owner}<{base}> owner(HIDE(({base} *)p)); return 0;"
        for name in names
    ]
    return _routine(source, "virtual_destructor", children, text, statements)


@needs("c++")
def thrown(source, children):
    base, names, text = _hierarchy(source, children)
    handler = f"catch ({base} &error) {{ return error.run(v); }}"
    statements = [f"try {{ throw {name}(); }} {handler}" for name in names]
    return _routine(source, "thrown", children, text, statements)


@needs("c++")
def under_construction(source, children):
    """The call goes through a construction table, which only a table of tables leads to."""
    base, names, text = _hierarchy(source, [])
    for child in children:
        middle, name = source.name("middle"), source.name("derived")
        names.append(name)
        text += f"""
struct {middle} : virtual {base} {{
    __attribute__((noinline)) {middle}(long v) {{ HIDE(({base} *)this)->run(v); }}
    long run(long v) override {{ return {child.name}(v); }}
}};
struct {name} : {middle} {{
    {name}(long v) : {middle}(v) {{}}
    long run(long) override {{ return 0; }}
}};
"""
    statements = [f"{name} object(v); return 0;" for name in names]
    return _routine(source, "under_construction", children, text, statements)


@needs("c++")
def closure(source, children):
    statements = [
        f"std::function<long()> f = [v] {{ return {child.name}(v); }}; return (*HIDE(&f))();"
        for child in children
    ]
    return _routine(source, "closure", children, "", statements)


VIRTUAL_DISPATCHERS = (
    virtual_call,
    member_pointer,
    virtual_destructor,
    thrown,
    under_construction,
    closure,
)
