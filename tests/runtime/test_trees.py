"""The trees of wrappers inside the sandbox."""

import pytest

SCRIPT = '''
"""Scripts of this form run as they are."""
import asyncio
from runtime.mcp_client import call_mcp_tool
from runtime.normalize_fields import normalize_field_names
from runtime.servers.demo import EchoParams, echo
from generated.servers.demo import search_issues

async def main():
    print(await asyncio.gather(call_mcp_tool("demo__get-sum", {"a": 1, "b": 2}), echo(EchoParams(message="hi"))))
    print((await search_issues({"project": "p"}))[0]["title"])
    print(normalize_field_names({"system.title": "Task", "custom.priority": "High"}, "ado"))

if __name__ == "__main__":
    asyncio.run(main())
'''


def test_a_script_runs_unchanged_in_exec(shared_daemon):
    assert shared_daemon().cli("exec", "-", input=SCRIPT).stdout.splitlines() == [
        "[3.0, 'hi']",
        "p crashes",
        "{'System.title': 'Task', 'Custom.priority': 'High'}",
    ]


def test_nothing_is_loaded_or_written_until_a_tree_is_used(shim):
    look = "import os, sys; [name for name in sys.modules if name.endswith(('trees', 'standins', 'hints'))]"
    assert shim.value(f"{look} + os.listdir()") == []
    assert shim.value(f"import servers; {look}")


@pytest.mark.parametrize("tree", ["servers", "runtime.servers", "generated.servers", "mcp.servers"])
def test_a_tools_module_does_not_hide_the_tool(shim, tree):
    code = f"""
from {tree}.demo.get_sum import GetSumParams, get_sum
from {tree}.odd import *
import {tree}.demo
await get_sum(GetSumParams(a=1, b=2), b=5), await {tree}.demo.get_sum(a=1, b=1), await import_(), await _2fa()
"""
    assert shim.value(code) == (6, 2, "import", "2fa")
    assert shim.value("runtime.discovered_servers()") == ("demo", "odd")


def test_results_are_dicts_that_also_act_as_models(shim):
    shim.ok("from servers.demo import *\nissue = (await search_issues(project='p'))[1]")
    plain = {"id": 2, "title": "open", "labels": []}
    assert shim.value("isinstance(issue, SearchIssuesResultItem), issue.title") == (True, "open")
    assert shim.value("issue, issue.model_dump(), json.loads(json.dumps(issue))") == (plain,) * 3
    assert "Did you mean the key 'title'?" in shim.fails("issue.titel")


def test_arguments_show_defaults_and_hold_only_what_was_set(shim):
    shim.ok("from servers.demo import SearchIssuesParams\nparams = SearchIssuesParams(project='p')")
    assert shim.value("params.status, params, params.model_dump()") == (
        "open",
        {"project": "p"},
        {"project": "p", "status": "open"},
    )
    error = shim.fails("SearchIssuesParams(projct='p')")
    assert (
        "ValueError: SearchIssuesParams needs project. It has no field 'projct'. Did you mean 'project'?"
        in error
    )


def test_the_tree_can_be_browsed_as_modules(shim):
    shim.ok("import importlib, inspect, pkgutil, servers")
    assert shim.value("[each.name for each in pkgutil.iter_modules(servers.__path__)]") == ["demo", "odd"]
    assert "get_sum" in shim.value("[each.name for each in pkgutil.iter_modules(servers.demo.__path__)]")
    assert "get_sum: Add two numbers." in shim.ok("print(inspect.getsource(servers.demo))")
    source = shim.ok("print(inspect.getsource(importlib.import_module('servers.demo.get_sum')))")
    assert "class GetSumParams:\n#     a: int | float" in source


def test_the_tree_can_be_browsed_as_files(shim):
    assert shim.value("runtime.write_wrappers()") == ["servers/demo", "servers/odd"]
    assert "Add two numbers." in shim.ok("print(open('servers/demo/get_sum.py').read())")
    assert shim.value("from servers.demo import get_sum\nawait get_sum(a=1, b=2)") == 3
    shim.ok("with open('servers/demo/echo.py', 'w') as file: file.write('mine')")
    assert "servers/demo/echo.py would be overwritten" in shim.fails("runtime.write_wrappers('demo')")
    assert shim.value("open('servers/demo/echo.py').read()") == "mine"


def test_the_users_own_modules_win(shim):
    code = """
import os, pathlib
os.mkdir("generated")
pathlib.Path("servers.py").write_text("x = 1")
pathlib.Path("generated/mine.py").write_text("x = 2")
import servers, generated.mine, generated.servers.demo
servers.x, generated.mine.x, await generated.servers.demo.echo(message="3")
"""
    assert shim.value(code) == (1, 2, "3")


def test_the_limit_on_servers_holds_in_the_trees(shim):
    assert "not among this call's `servers`" in shim.fails(
        "from servers.demo import EchoParams", servers=["odd"]
    )
