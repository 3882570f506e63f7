"""search_tools, execute_code, list_skills and run_skill, and who is shown them."""

import ast
import json

import mcp
import pytest

from runpyd.cli import main
from tests.support.daemon import daemons, python_server

FOUR = ["search_tools", "execute_code", "list_skills", "run_skill"]
SKILLS = '''
@save_tool
def give_back(*values, **named):
    """Return the arguments."""
    return values, named

@save_tool
async def shout(name):
    """Echo a name in capitals."""
    return await mcp_demo.echo(message=name.upper())

@save_tool
def wait_for_echo(text):
    return asyncio.run(shout(text))
'''


@pytest.fixture(scope="module")
def daemon():
    with daemons() as make:
        daemon = make()
        daemon.configure(demo=python_server("demo"))
        daemon.cli("exec", "-c", SKILLS)
        yield daemon


@pytest.fixture(scope="module")
def call(daemon):
    shim = daemon.shim(env={"RUNPYD_TOOLS": "all"})

    def call(tool, /, **arguments):
        result = shim.request("tools/call", {"name": tool, "arguments": arguments}).response()["result"]
        assert result["isError"] == ("error" in result["structuredContent"])
        return result["structuredContent"]

    return call


def tools_of(shim):
    return [tool["name"] for tool in shim.request("tools/list").response()["result"]["tools"]]


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "auto"), ("http", "auto"), ("http", "legacy")])
async def test_a_client_searches_runs_code_and_runs_a_skill(daemon, transport, mode):
    names = ",".join(FOUR)
    async with daemon.client(transport, f"?tools={names}", ["--tools", names], mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == FOUR
        assert client.instructions.startswith("Use execute_code to")

        found = await client.call_tool("search_tools", {"query": "add two numbers", "limit": 1})
        (hit,) = found.structured_content["tools"]
        assert json.loads(found.content[0].text) == found.structured_content
        assert (hit["name"], hit["description"]) == ("demo__get-sum", "Add two numbers.")

        code = f"await call_mcp_tool({hit['name']!r}, dict(a=1, b=2))"
        result = (await client.call_tool("execute_code", {"code": code})).structured_content
        assert (result["success"], result["output"], result["tool_call_count"]) == (True, "3.0\n", 1)

        skills = (await client.call_tool("list_skills")).structured_content["skills"]
        assert [skill["name"] for skill in skills] == ["give_back", "shout", "wait_for_echo"]
        result = await client.call_tool("run_skill", {"name": "shout", "arguments": {"name": "ada"}})
        assert result.structured_content["output"] == "'ADA'\n"

        with pytest.raises(mcp.MCPError, match=r"no tool 'run_python'\. The tools are search_tools"):
            await client.call_tool("run_python", {"code": "1"})


def test_the_others_are_still_shown_run_python_alone(daemon, call):
    shim = daemon.shim()
    listed = shim.request("tools/list").response()["result"]["tools"]
    assert [tool["name"] for tool in listed] == ["run_python"]
    assert len(json.dumps(listed, separators=(",", ":"))) <= 1200
    refusal = shim.request("tools/call", {"name": "execute_code", "arguments": {"code": "1"}}).response()
    assert "RUNPYD_TOOLS" in refusal["error"]["message"]


def test_a_shim_on_a_url_takes_its_choice_along(daemon):
    status, token = daemon.ask("status"), daemon.ask("token")
    shim = daemon.shim("--url", status["url"], "--tools", "run_skill,run_python", env={"RUNPYD_TOKEN": token})
    assert tools_of(shim) == ["run_python", "run_skill"]


def test_an_unknown_tool_is_wrong_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["stdio", "--tools", "execute"])
    assert "set it to all, or some of run_python, search_tools" in capsys.readouterr().err


def test_a_skills_arguments_stay_data(call):
    texts = ["'); print('ran'); ('", '"""\n```\n{1/0}\\', "\0\u2028é😀", "\\'"]
    named = dict.fromkeys([*texts, "name", "class"], texts) | {"deep": [None, True, 1.5, {"a": {}}]}
    result = call("run_skill", name="give_back", args=texts, arguments=named)
    assert ast.literal_eval(result["output"]) == (tuple(texts), named)


def test_a_skill_runs_whatever_the_session_has_defined_and_leaves_no_names(call):
    call("run_python", code="json = runtime = run_skill = give_back = 0; before = set(globals())")
    assert call("run_skill", name="give_back", arguments='{"a": 1}')["output"] == "((), {'a': 1})\n"
    assert call("run_skill", name="wait_for_echo", args=["hi"])["output"] == "'HI'\n"
    assert call("execute_code", code="set(globals()) - before")["output"] == "{'before'}\n"


def test_search_finds_skills_and_gives_schemas(call):
    (skill,) = call("search_tools", query="name in capitals", limit="1")["tools"]
    assert (skill["name"], skill["skill"]) == ("shout", True)
    hits = call("search_tools", query="echo", servers=["demo"], full=True)["tools"]
    assert hits[0]["inputSchema"]["required"] == ["message"]
    assert {hit["server"] for hit in hits} == {"demo"}


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        ("execute_code", {"code": "invalid python %%"}, "SyntaxError"),
        ("run_skill", {"name": "shot"}, "Did you mean 'shout'?"),
        ("run_skill", {"name": "shout('x')"}, "There is no skill"),
        ("run_skill", {}, "`name` is required"),
        ("run_skill", {"name": "shout"}, "missing 1 required positional argument: 'name'"),
        ("run_skill", {"name": "shout", "arguments": [1]}, "`arguments` must be an object"),
        ("run_skill", {"name": "shout", "code": "1"}, "There is no argument `code`"),
        ("search_tools", {"query": " "}, "`query` is required"),
        ("search_tools", {"query": "a", "limit": -1}, "`limit` must be a whole number above 0"),
        ("search_tools", {"query": "a", "servers": ["dem"]}, "Did you mean 'demo'?"),
        ("list_skills", {"all": True}, "There is no argument `all`"),
    ],
)
def test_a_mistake_comes_back_as_a_result(call, tool, arguments, error):
    result = call(tool, **arguments)
    assert (result["success"], result["output"]) == (False, "")
    assert error in result["error"]
