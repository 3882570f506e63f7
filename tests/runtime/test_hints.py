"""Each common slip comes back with its fix, on one line."""

import socket

import pytest

ISSUE = "issue = (await mcp_demo.search_issues(project='p'))[0]\n"
PAGE = "page = await mcp_odd.get_arguments(items=[1], createdAt=2)\n"

SLIPS = [
    ("await mcp_dmeo.echo(message='x')", "NameError", "Did you mean `mcp_demo`?"),
    ("await mcp_github.get_me()", "NameError", "The servers are: 'mcp_demo', 'mcp_odd'."),
    ("await demo.echo(message='x')", "NameError", "That server is `mcp_demo`."),
    ("import mcp_demo", "ModuleNotFoundError", "leave out the import"),
    ("import mcp.servers.dmeo", "ModuleNotFoundError", "Did you mean 'demo'?"),
    ("mcp.servers.dmeo", "AttributeError", "Did you mean 'demo'?"),
    ("from mcp.servers.demo import ecko", "ImportError", "Did you mean 'echo'?"),
    ("from runtime.servers.demo import EchoParms", "ImportError", "Did you mean 'EchoParams'?"),
    (ISSUE + "issue.titel", "AttributeError", "Did you mean the key 'title'?"),
    (ISSUE + "issue['lables']", "KeyError", "Did you mean the key 'labels'?"),
    (ISSUE + "issue[0]", "KeyError", "The keys are: 'id', 'title', 'labels'."),
    (PAGE + "page.created_at", "AttributeError", "Did you mean the key 'createdAt'?"),
    (ISSUE + "issue['content']", "KeyError", "already unwrapped"),
    ("(await mcp_demo.echo(message='x')).content", "AttributeError", "already unwrapped"),
    ("mcp_demo.echo(message='x').upper()", "AttributeError", "Await the call"),
    ("await mcp_demo.search_issues(project='p')[0]", "TypeError", "Await the call"),
    ("for issue in mcp_demo.search_issues(project='p'): pass", "TypeError", "Await the call"),
    ("len(runtime.list_servers())", "TypeError", "Await the call"),
    ("json.loads(mcp_demo.echo(message='x'))", "TypeError", "Await the call"),
    ("json.dumps(mcp_demo.echo(message='x'))", "TypeError", "Await the call"),
    ("await runtime.discovered_servers()", "TypeError", "leave out `await`"),
    ("await mcp_demo.get_pid", "TypeError", "Call the tool"),
    (ISSUE + "json.loads(issue)", "TypeError", "leave out `json.loads`"),
    ("json.loads(await mcp_demo.list_calendar_events())", "TypeError", "leave out `json.loads`"),
    (PAGE + "for each in page.items: pass", "TypeError", '["items"]'),
    (PAGE + "len(page.items)", "TypeError", '["items"]'),
    (PAGE + "page.items.append(2)", "AttributeError", '["items"]'),
    (PAGE + "found = page.items\nfound[0]", "TypeError", '["items"]'),
    ("(await mcp_demo.echo(message='[]'))['content']", "TypeError", "That value is text"),
    ("input('Name? ')", "EOFError", "`input()`"),
    ("open('/home/me/project/README.md')", "FileNotFoundError", "cannot see the host's files"),
    (
        "import pathlib; pathlib.Path('README.md').read_text()",
        "FileNotFoundError",
        "cannot see the host's files",
    ),
    ("open('/report.txt', 'w')", "Error", "cannot see the host's files"),
    ("import os; os.listdir('servers')", "FileNotFoundError", "runtime.write_wrappers()"),
    ("import subprocess; subprocess.run(['no-such-program'])", "FileNotFoundError", "host's programs"),
    # With this flag the lookup fails as it would offline, but asks nobody.
    (
        "import socket; socket.getaddrinfo('a-name', 80, flags=socket.AI_NUMERICHOST)",
        "gaierror",
        "no network",
    ),
    ("import pandas", "ModuleNotFoundError", "`runpyd packages add pandas`"),
    ("from PIL import Image", "ModuleNotFoundError", "`runpyd packages add pillow`"),
    ("import requests", "ModuleNotFoundError", "no network"),
    (
        "async def work(): import yaml\nasync with asyncio.TaskGroup() as group: group.create_task(work())",
        "ModuleNotFoundError",
        "`runpyd packages add pyyaml`",
    ),
]
NO_SLIPS = [
    "undefined_name",
    "{'a': 1}['b']",
    "json.loads('{')",
    "len(print)",
    "import json.nothing",
    "import winreg",
    "open('/workspace/missing.txt')",
    "class Odd(TypeError):\n    def __str__(self): raise ValueError\nraise Odd",
]


def test_each_slip_keeps_its_error_and_gains_one_line(shim):
    for code, kind, remedy in SLIPS:
        *traceback, hint = shim.fails(code).split("\n")
        assert hint.startswith("Hint: "), (code, traceback, hint)
        assert remedy in hint, code
        assert f"{kind}: " in "\n".join(traceback), code


def test_other_errors_get_no_hint(shim):
    for code in NO_SLIPS:
        assert "Hint" not in shim.fails(code), code


def test_a_port_of_the_host_is_out_of_reach_and_the_hint_says_so(shim):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        error = shim.fails(f"import urllib.request; urllib.request.urlopen({url!r})")
    assert "URLError" in error
    assert "Hint: The sandbox has no network" in error


def test_code_can_still_probe_a_result_for_keys(shim):
    probe = """
try:
    issue["titel"]
except KeyError as error:
    caught = type(error) is KeyError, error.args
caught, hasattr(issue, "titel"), issue.get("titel", 7), len(issue)
"""
    assert shim.value(ISSUE + probe) == ((True, ("titel",)), False, 7, 3)


def test_a_misspelled_server_in_the_mapping_names_the_nearest(shim):
    assert "Did you mean 'demo'?" in shim.fails("mcp_servers['dmeo']")


def test_a_forgotten_await_is_reported_and_nothing_is_sent(shim):
    result = shim.run(
        "from servers.demo import echo\nmcp_demo.add_tool(name='never'); echo(message='x'); None"
    )
    assert result.status == "success"
    assert "Never awaited, so never called: mcp_demo.add_tool, mcp_demo.echo." in result.notices
    assert not result["stderr"]
    assert "never" not in shim.value("list(mcp_demo)")
    assert not shim.run("await mcp_demo.echo(message='x')").notices


@pytest.mark.parametrize("wrapping", ["```python\n{}\n```", "\n```\n{}\n```\n", "\n{}\n    "])
def test_a_fenced_or_indented_block_runs_and_keeps_its_strings(shim, wrapping):
    block = '    text = """a\n    b"""\n    await mcp_demo.echo(message=text)'
    assert shim.value(wrapping.format(block)) == "a\n    b"
    assert "line 2" in shim.fails(wrapping.lstrip("\n").format("    x = 1\n    x / 0"))
