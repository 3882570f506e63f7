"""What `save_tool` takes along, and what it refuses."""

import pytest

SAVED = {
    "imports": (
        """
import os.path, sys
import xml.dom.minidom
from math import *
from collections import Counter as Tally, deque
def imports():
    return os.path.basename("a/b"), sqrt(pi) > 1, Tally("aa")["a"], xml.dom.minidom.parseString("<a/>").toxml()
save_tool(imports)
""",
        ("b", True, 2, '<?xml version="1.0" ?><a/>'),
    ),
    "helpers": (
        """
def even(n): return n == 0 or odd(n - 1)
def odd(n): return n != 0 and even(n - 1)
same = even
twice, thrice = (lambda n: 2 * n), (lambda n: 3 * n)
TABLE = {"odd": odd, "size": len, "more": lambda n: twice(n) + 1}
@runtime.save_tool
def helpers(n=3):
    return [same(4), TABLE["odd"](3), TABLE["size"]("ab"), TABLE["more"](2), thrice(1)] if n == 0 else helpers(n - 1)
""",
        [True, True, 2, 5, 3],
    ),
    "classes": (
        """
from __future__ import annotations
import enum
from collections import namedtuple
from dataclasses import dataclass
from typing import ClassVar
Pair = namedtuple("Pair", "a b")
class Color(enum.Enum):
    RED = 1
class Base:
    def again(self) -> Unwritten:
        return Point(9)
@dataclass
class Point(Base):
    kind: ClassVar[str] = "point"
    x: int
START, SHADE = Pair(1, 2), Color.RED
@save_tool
def classes():
    return repr(Base().again()), START.b, SHADE is Color.RED
""",
        ("Point(x=9)", 2, True),
    ),
    "constants": (
        """
import datetime, decimal, pathlib, re
VALUES = [
    re.compile("a", re.I), datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), decimal.Decimal("1.10"),
    pathlib.Path("/a"), float("inf"), {1}, frozenset(), (b"x",), range(3), 2j, dict[str, int] | None, "é\\n'",
]
WRITTEN = repr(VALUES)
@save_tool
def constants():
    return repr(VALUES) == WRITTEN, datetime.date(2020, 1, 2).year
""",
        (True, 2020),
    ),
    "configured": (
        """
import dataclasses, functools, typing
Mode = typing.Optional[typing.Literal["a", "b"]]
Check = typing.Callable[[int], typing.Any]
@dataclasses.dataclass(frozen=True)
class Options:
    depth: int = 1
OPTIONS, binary = Options(3), functools.partial(int, base=2)
@save_tool
def configured(mode: Mode = None, check: Check = None):
    return OPTIONS.depth, binary("11"), repr(Mode).count("Literal['a', 'b']")
""",
        (3, 3, 1),
    ),
    "decorated": (
        """
import functools
def loud(function):
    def wrapper(): return function().upper()
    return wrapper
@loud
def word(): return "word"
@loud
@save_tool
@functools.cache
def decorated(): return word() + "s"
""",
        "WORDs",
    ),
    "nested": (
        '''
def make(step):
    import string
    size = 2
    def nested(start=size):
        text = """a
        b"""
        return start + step, string.digits[0], text
    return nested
save_tool(make(5))
''',
        (7, "0", "a\n        b"),
    ),
    "pinned": (
        "n = 1\ndef pinned(a=n, *, b=n): return a, b, n\nn = 2\nsave_tool(pinned)",
        (1, 1, 2),
    ),
    "stateful": (
        "@save_tool\ndef stateful():\n    global fresh\n    fresh = 4\n    return fresh",
        4,
    ),
}

REFUSED = {
    "a lock": (
        "import threading\nguard = threading.Lock()\ndef inner(): return guard\ndef refused(): return inner()",
        "`inner`, which uses `guard`, which holds an object of the type lock",
    ),
    "a file in a dict": ("files = {1: open('/tmp/f', 'w')}\ndef refused(): return files", "`files`"),
    "no such name": ("def refused(): return nowhere", "`nowhere`, which is not defined"),
    "a cycle": ("ring = []\nring.append(ring)\ndef refused(): return ring", "`ring`, which contains itself"),
    "much data": ("bulk = list(range(10**6))\ndef refused(): return bulk", "`bulk`, which is over the limit"),
    "a workspace module": (
        "open('mine.py', 'w').close()\nimport importlib\nimportlib.invalidate_caches()\nimport mine\n"
        "def refused(): return mine",
        "imports `mine`, a module that only this session has",
    ),
    "nonlocal": (
        "def make():\n    total = 0\n    def refused():\n        nonlocal total\n        total += 1\n"
        "    return refused\nrefused = make()",
        "nonlocal 'total'",
    ),
    "wrapped by a call": (
        "import functools\ndef refused(): pass\ndef deco(f):\n    @functools.wraps(f)\n"
        "    def wrapper(): return f()\n    return wrapper\nrefused = deco(refused)",
        "`@decorator`",
    ),
    "much source": (f"def refused(): return '{'x' * 2**18}'", "256 KiB"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_skill_works_in_a_session_that_has_none_of_its_names(author, user, name):
    code, expected = SAVED[name]
    author.ok(code)
    assert user.value(f"{name}()") == expected


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_dependency_and_keeps_the_saved_version(author, user, case):
    code, reason = REFUSED[case]
    author.ok("@save_tool\ndef refused(): return 'kept'")
    assert reason in author.fails(f"{code}\nsave_tool(refused)")
    assert user.value("refused()") == "kept"


def test_the_source_is_as_written_and_holds_only_what_is_needed(host, author):
    author.ok("import math, shutil\nRATE = 2\nUNUSED = 3")
    body = 'def priced(n: int) -> int:\n    """Price it."""\n    return math.ceil(n * RATE)  # Rounded up.\n'
    author.ok(f"@save_tool\n{body}")
    assert host.ask("skills.get", name="priced")["source"] == f"import math\n\n\nRATE = 2\n\n\n{body}"


def test_an_async_skill_calls_tools_and_helpers(author, user):
    author.ok("""
from mcp.servers.demo import get_sum
add = mcp_demo.get_sum
@save_tool
async def summed(a):
    save_memory("summed", a)
    return await asyncio.gather(get_sum(a=a, b=1), add(a=a, b=2), mcp_demo.get_sum(a=a, b=3))
""")
    assert user.value("await summed(1), await run_skill('summed', a=2), load_memory('summed')") == (
        [2, 3, 4],
        [3, 4, 5],
        2,
    )


@pytest.mark.parametrize(
    "name", ["print", "save_memory", "runtime", "search_tool_docs", "mcp_demo", "n" * 101]
)
def test_no_skill_takes_a_name_that_is_built_in_or_too_long(author, name):
    code = f"def make():\n    def {name}(): pass\n    return {name}\nsave_tool(make())"
    assert "Rename the function" in author.fails(code)
    assert name not in author.value("[skill['name'] for skill in list_skills()]")


@pytest.mark.parametrize("value", ["lambda: 1", "len", "'name'", "int", "json.dumps"])
def test_only_a_function_of_a_cell_can_be_saved(author, value):
    assert "TypeError: save_tool takes a function" in author.fails(f"save_tool({value})")
