"""Strategies for programs that are dense in what the rules look at, and for damaging programs."""

import ast
import re
from textwrap import indent

from hypothesis import strategies as st

HEADER = """\
import asyncio, contextlib, contextvars, functools, threading, time
import anyio, trio
import helper
from concurrent.futures import ThreadPoolExecutor
from cancel_lint.runtime import Group, Scope, Shield, Token, cleanup
from helper import f as g
var = contextvars.ContextVar("var")
pool = ThreadPoolExecutor()
"""

# The first choice for each symbol is the simplest, and ends the recursion.
GRAMMAR = {
    "name": ["a", "b", "task", "token", "f", "g", "self", "C", "pool", "var", "é"],
    "target": ["<name>", "self.<name>", "<name>.<name>", "<name>[<value>]", "(<name>, *<name>)", "[]"],
    "method": [
        *(
            "cancel",
            "check",
            "close",
            "get",
            "set",
            "append",
            "add",
            "pop",
            "values",
            "result",
            "wait",
            "run",
        ),
        *("acquire", "submit", "map", "create_task", "add_done_callback", "done", "uncancel", "f"),
    ],
    "function": [
        *("<name>", "<name>.<method>", "self.<name>.<method>", "helper.f", "super().f", "(<value>)"),
        *(
            "asyncio.create_task",
            "asyncio.ensure_future",
            "asyncio.gather",
            "asyncio.wait",
            "asyncio.wait_for",
        ),
        *("asyncio.shield", "asyncio.sleep", "asyncio.to_thread", "asyncio.run_coroutine_threadsafe"),
        *("asyncio.get_running_loop().run_in_executor", "threading.Thread", "threading.Timer", "pool.submit"),
        *(
            "functools.partial",
            "contextvars.copy_context().run",
            "var.get",
            "var.set",
            "time.sleep",
            "cleanup",
        ),
        *("isinstance", "list", "getattr", "asyncio.Lock", "trio.sleep", "<context>"),
    ],
    "context": [
        *("asyncio.timeout", "asyncio.TaskGroup", "contextlib.suppress", "contextlib.AsyncExitStack", "open"),
        *("anyio.CancelScope", "anyio.move_on_after", "trio.open_nursery", "Scope", "Shield", "Group"),
    ],
    "arguments": [
        *("", "<value>", "<value>", "<value>, <value>", "None, <value>", "<caught>", "*<name>, **<name>"),
        *("<value>, timeout=<value>", "target=<value>", "shield=True", "token=<value>, *<name>"),
        "<value> for <name> in <name>",
    ],
    "call": ["<function>(<arguments>)", "asyncio.create_task(<name>())", "<name>.<method>()", "<ambient>"],
    "ambient": ["var.get()", "pool.submit(<name>)", "pool.submit(lambda: <call>)", "var.set(token)", "g()"],
    "value": [
        *(
            "<name>",
            "<name>",
            "<call>",
            "<call>",
            "(await <call>)",
            "(await <name>)",
            "self.<name>",
            "None",
            "1",
        ),
        *("(lambda: <call>)", "[<value>, *<name>]", "{<value>: <value>}", "(<value> if <name> else <value>)"),
        *("(<value> or <value>)", "(not <name>)", "(<name> is None)", "[<call> for <name> in <name>]", "()"),
        *(
            "(b := <value>)",
            "(yield <value>)",
            "<name>[0]",
            "f'{<name>.get()}'",
            "token.cancelled",
            "'a' 'b'",
        ),
    ],
    "caught": [
        *("asyncio.CancelledError", "BaseException", "Exception", "(<caught>, <caught>)", "<name>", "()"),
        *("trio.Cancelled", "anyio.get_cancelled_exc_class()", "helper.a"),
    ],
    "annotation": [
        "Token",
        "'Token | None'",
        "C",
        "asyncio.Task[C]",
        "list[<annotation>]",
        "<name>",
        "'a b'",
    ],
    "parameters": [
        *("", "self", "token: Token", "self, a: <annotation>, token: <annotation> = None"),
        *("f, /, *a, **b", "*, token: Token"),
    ],
    "decorator": ["", "", "@contextlib.asynccontextmanager\n", "@<name>\n", "@property\n", "@staticmethod\n"],
    "async": ["async ", "async ", ""],
    "simple": [
        *("pass", "<value>", "<call>", "await <call>", "<target> = <value>", "<target> = <target> = <call>"),
        *("task = asyncio.create_task(<call>)", "<name>: <annotation> = <value>", "<name> += <value>"),
        *(
            "return",
            "return <value>",
            "raise",
            "raise <value> from <name>",
            "break",
            "continue",
            "del <name>",
        ),
        *("assert <value>", "global b", "token.check()", "task.cancel()", "await task", "'text'"),
    ],
    "definition": [
        "<decorator>async def f(<parameters>):<block>",
        "<decorator>def <name>(<parameters>):<block>",
        "<decorator>async def <name>(<parameters>) -> <annotation>:<block>",
        "async def __aexit__(self, a, b, c):<block>",
        "class C(<name>):<members>",
    ],
    "statement": [
        *("<simple>", "<simple>", "<simple>", "<simple>; <simple>", "<definition>", "if <value>: <simple>"),
        *(
            "if <value>:<block>\nelif <value>:<block>\nelse:<block>",
            "while <value>:<block>",
            "while True:<block>",
        ),
        *("<async>for <target> in <value>:<block>\nelse:<block>", "<async>with <value>:<block>"),
        *("<async>with <context>(<arguments>) as <target>, <name>:<block>", "try:<block>\nfinally:<block>"),
        *("try:<block>\nexcept <caught> as <name>:<block>", "try:<block>\nexcept* <caught>:<block>"),
        "try:<block>\nexcept <caught>:<block>\nexcept:<block>\nelse:<block>\nfinally:<block>",
        "async with Group() as a:\n    with open(<name>) as b: a.create_task(f(b))",
        "<async>with self.pool.acquire():\n    try: <simple>\n    finally: <simple>; self.pool.acquire()",
        "match <value>:\n    case [a, *b] if <value>: <simple>\n    case _: <simple>",
    ],
}
MAX_LEVEL = 11


def _expand(template, random, level, is_async=False):
    if "def " in template or "class " in template:
        is_async = "async def" in template

    def fill(found):
        symbol = found[1]
        if symbol == "block" and random.random() < 0.15:
            return _expand(" <simple>", random, level + 1, is_async)
        if symbol in ("block", "members"):
            line = "<statement>" if symbol == "block" or level > 3 else "<definition>"
            lines = [_expand(line, random, level + 1, is_async) for _ in range(random.randint(1, 3))]
            return "\n" + indent("\n".join(lines), "    ")
        choices = [one for one in GRAMMAR[symbol] if is_async or not re.search("await|^async (?!def)", one)]
        choice = random.choice(choices) if level < MAX_LEVEL or symbol == "name" else choices[0]
        step = 3 if symbol == "statement" and "<block>" in choice else 1
        return _expand(choice, random, level + step, is_async)

    return re.sub(r"<(\w+)>", fill, template)


def programs():
    """All of them parse, though not all would compile: a `break` may lie outside any loop."""
    module = "<target> = <value>\n<definition>\n<definition>\n<simple>\n"
    return st.randoms(use_true_random=True).map(lambda random: HEADER + _expand(module, random, 0))


_GRAFTS = [
    *("<value>", "OLD[0]", "OLD()", "OLD.<method>", "[OLD, *<name>]", "(OLD or <value>)", "(lambda: OLD)"),
    *("(OLD if <name> else <value>)", "(<name> := OLD)", "<function>(OLD)", "[OLD for <name> in <name>]"),
]


def graft(text, random):
    """Put other shapes of expression where a realistic program has plain ones."""
    tree = ast.parse(text)
    patterns = {part for node in ast.walk(tree) if isinstance(node, ast.pattern) for part in ast.walk(node)}
    slots = [
        (holder, key)
        for node in ast.walk(tree)
        if node not in patterns
        for holder in (vars(node), *(value for value in vars(node).values() if isinstance(value, list)))
        for key, value in (holder.items() if isinstance(holder, dict) else enumerate(holder))
        if isinstance(value, ast.Name | ast.Attribute | ast.Call | ast.Await)
        and isinstance(getattr(value, "ctx", ast.Load()), ast.Load)
    ]
    for holder, key in random.sample(slots, min(len(slots), 1 + len(slots) // 15)):
        shape = _expand(random.choice(_GRAFTS), random, MAX_LEVEL - 3)
        holder[key] = ast.parse(shape.replace("OLD", f"({ast.unparse(holder[key])})"), mode="eval").body
    return ast.unparse(tree) + "\n"


_SPLINTERS = [
    *"()[]{}:,.*=@#\\'\"\n\t\f\0;é😀\ud800",
    *("", "", " ", "\\\n", "await ", "async ", "lambda: ", "yield ", "f'{", "t'", "[T]", "type ", "lazy "),
]


@st.composite
def mutated(draw, texts):
    text = draw(texts)
    for _ in range(draw(st.integers(1, 4))):
        whole_lines = draw(st.booleans())
        pieces = text.splitlines(keepends=True) if whole_lines else re.findall(r"\w+|\W", text)
        if pieces:
            index = draw(st.integers(0, len(pieces) - 1))
            new = draw(st.sampled_from(pieces) | st.sampled_from([""] if whole_lines else _SPLINTERS))
            pieces[index : index + draw(st.integers(0, 1))] = [new]
        text = "".join(pieces)
    return text
