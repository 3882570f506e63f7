"""Every helper and way of reaching a tool that code may use."""

import pytest


@pytest.mark.parametrize(
    "code",
    [
        "await mcp_demo.get_sum(a=1, b=2)",
        "await mcp_demo.get_sum({'a': 1, 'b': 2})",
        "await mcp_demo.get_sum({'a': 1, 'b': 9}, b=2)",
        "await mcp_servers['demo'].get_sum(a=1, b=2)",
        "await getattr(mcp_demo, 'get-sum')(a=1, b=2)",
        "await mcp_demo['get-sum'](a=1, b=2)",
        "from mcp.servers.demo import get_sum\nawait get_sum(a=1, b=2)",
        "from mcp.servers.demo import *\nawait get_sum(a=1, b=2)",
        "from mcp.servers import demo\nawait demo.get_sum(a=1, b=2)",
        "import mcp.servers.demo as d\nawait d.get_sum(a=1, b=2)",
        "await mcp.servers.demo.get_sum(a=1, b=2)",
        "from mcp import runtime\nawait runtime.call_tool('demo', 'get-sum', {'a': 1, 'b': 2})",
        "runtime.call_tool_sync('demo', 'get_sum', {'a': 1, 'b': 2})",
        "await call_mcp_tool('demo__get-sum', {'a': 1, 'b': 2})",
        "asyncio.run(mcp_demo.get_sum(a=1, b=2))",
        "await asyncio.create_task(mcp_demo.get_sum(a=1, b=2))",
    ],
)
def test_ways_to_call_a_tool(shim, code):
    assert shim.value(code) == 3


def test_names_that_collide_or_are_not_python_stay_reachable(shim):
    spellings = ["readFile", "readfile", "get_x", "get_x_2", "get_x_3", "import_", "_2fa", "查询"]
    reached = shim.value(f"[{', '.join(f'await mcp_odd.{name}()' for name in spellings)}]")
    assert reached == ["readFile", "readFile", "get_x", "get-x", "get.x", "import", "2fa", "查询"]


def test_arguments_arrive_as_given(shim):
    call = (
        "await mcp_odd.get_arguments(from_='a', self=1, arguments=None, name_=(Path('/p'), date(2020, 1, 2)))"
    )
    sent = shim.value(f"from pathlib import Path\nfrom datetime import date\n{call}")
    assert sent == {"from": "a", "self": 1, "arguments": None, "name_": ["/p", "2020-01-02"]}
    assert "was not called: its arguments are not JSON" in shim.fails(
        "await mcp_odd.get_arguments(x=object())"
    )
    positional = shim.fails("await mcp_demo.echo('x')")
    assert "keyword arguments or one dict" in positional
    assert "message: str" in positional


def test_mcp_error_is_one_class_wherever_it_is_imported(shim):
    code = """
from mcp.runtime import MCPError as Imported
try:
    await mcp_demo.fail(reason="out of cheese")
except MCPError as error:
    caught = isinstance(error, Imported) and Imported is runtime.MCPError and "out of cheese" in str(error)
caught
"""
    assert shim.value(code) is True


def test_listing_servers(shim):
    code = "runtime.discovered_servers(), await runtime.list_servers(), runtime.list_servers_sync(), tuple(mcp_servers)"
    assert shim.value(code) == (("demo", "odd"),) * 4
    assert shim.value(code, servers=["odd"]) == (("demo", "odd"), ("odd",), ("odd",), ("demo", "odd"))
    detailed = shim.value(
        "[(each['name'], each['description']) for each in runtime.discovered_servers(detailed=True)]"
    )
    assert detailed == [("demo", ""), ("odd", "")]


def test_describing_servers(shim, shared_daemon):
    described = shim.value("runtime.describe_server('demo')")
    assert (described["name"], described["alias"], described["cwd"]) == (
        "demo",
        "demo",
        str(shared_daemon().home),
    )
    (tool,) = (tool for tool in described["tools"] if tool["name"] == "get-sum")
    assert (tool["alias"], tool["description"]) == ("get_sum", "Add two numbers.")
    assert tool["input_schema"]["required"] == ["a", "b"]
    assert shim.value("runtime.list_loaded_server_metadata()", servers=["demo"]) == (described,)
    assert shim.value("[each['name'] for each in runtime.list_loaded_server_metadata()]") == ["demo", "odd"]
    assert (
        shim.value("await runtime.list_tools('demo'), runtime.list_tools_sync('demo')")
        == (described["tools"],) * 2
    )


@pytest.mark.parametrize("query", ["await runtime.query_tool_docs", "runtime.query_tool_docs_sync"])
def test_tool_docs(shim, query):
    doc = shim.value(f"{query}('demo', tool='get_sum')")
    assert doc.keys() == {"server", "serverAlias", "tool", "toolAlias", "description", "signature"}
    assert (doc["server"], doc["tool"], doc["toolAlias"]) == ("demo", "get-sum", "get_sum")
    assert "get_sum(" in doc["signature"]
    assert "get-sum" in shim.value(f"[doc['tool'] for doc in {query}('demo')]")
    full = shim.value(f"{query}('demo', tool='get-sum', detail='full')")
    assert full["inputSchema"]["required"] == ["a", "b"]
    assert "`detail` must be" in shim.fails(f"{query}('demo', detail='all')")


@pytest.mark.parametrize("search", ["await runtime.search_tool_docs", "runtime.search_tool_docs_sync"])
def test_search(shim, search):
    shim.ok("runtime.describe_server('demo')")
    (hit,) = shim.value(f"{search}('calendar events', limit=1, detail='full')")
    assert (hit["server"], hit["tool"], hit["inputSchema"]["type"]) == (
        "demo",
        "list_calendar_events",
        "object",
    )
    assert "demo" not in shim.value(
        f"[hit['server'] for hit in {search}('calendar events')]", servers=["odd"]
    )
    assert "`query` must be str" in shim.fails(f"{search}(None)")


def test_the_manual_names_only_helpers_that_exist(shim):
    code = """
import re
manual = runtime.capability_summary()
names = set(re.findall(r"runtime\\.(\\w+)|\\b(\\w+_memor\\w+)\\(", manual))
len(names) > 8, [name for pair in names for name in pair if name and not hasattr(runtime, name)]
"""
    assert shim.value(code) == (True, [])


def test_the_daemon_enforces_the_servers_argument(shim):
    shim.ok("echo = mcp_demo.echo")
    around_the_proxies = (
        "from runpyd_runtime.link import host\n"
        "host.call('call_tool', server='demo', tool='echo', arguments={'message': ''}, raw=False)"
    )
    for code in ("await echo(message='')", "runtime.query_tool_docs_sync('demo')", around_the_proxies):
        assert "not among this call's `servers`" in shim.fails(code, servers=["odd"])
    assert shim.value("await echo(message='back')", servers=[]) == "back"


def test_unknown_names_are_refused_with_the_nearest(shim):
    assert "'get_sum'" in shim.fails("await mcp_demo.get_summ()")
    assert "Did you mean 'demo'?" in shim.fails("await runtime.call_tool('demmo', 'echo')")
    assert "ImportError" in shim.fails("from mcp.servers.demo import nothing_like_it")
    assert shim.value("mcp_servers.get('nope'), 'demo' in mcp_servers") == (None, True)
