"""`runpyd.Client` on the shared daemon."""

import asyncio
import contextlib
import subprocess
import sys

import pytest

from runpyd import Client, Image, Output, RunpydError
from tests.support.daemon import eventually

SPIN = "kept = 1\nprint('started')\nwhile True: pass"


def test_importing_runpyd_stays_light():
    code = """
import sys, runpyd
print(sorted({"asyncio", "runpyd.client"} & set(sys.modules)), hasattr(runpyd, "Clint"))
from runpyd import *
print(sorted({"mcp", "pydantic", "pydantic_ai"} & set(sys.modules)), Client.__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] False\n[] Client\n"


async def test_a_client_starts_the_daemon_again_and_keeps_its_variables(home):
    async with Client() as client:
        await client.run("x = 5")
        home.cli("stop")
        assert (await client.run("x")).output == "5\n"
    eventually(lambda: not any(row["temporary"] for row in home.ask("sessions.list", all=True)))


async def test_a_run_has_its_output_its_figures_and_a_place_in_the_journal(home):
    async with Client() as client:
        await client.run("import sys; a = 1")
        code = "sys.stderr.write('careful'); [await mcp_demo.get_sum(a=a, b=b) for b in (2, 3)]"
        result = await client.run(code)
    assert (result.success, result.error, result.tool_call_count) == (True, None, 2)
    assert (result.output, result.stderr) == ("[3.0, 4.0]\ncareful", "careful")
    assert result.duration_ms > 0
    (run,) = home.ask("history", filters={"client": "runpyd.Client"}, all=False, limit=1)
    assert (run["code"], len(run["calls"])) == (code, 2)


async def test_failures_are_results():
    async with Client(timeout=0.2) as client:
        for code, options, status, error in [
            ("not python %%", {"timeout": 60}, "error", "SyntaxError"),
            ("await mcp_demo.fail(reason='no luck')", {"timeout": 60}, "error", "no luck"),
            ("await mcp_demo.get_header(name='a')", {"timeout": 60}, "error", "PolicyError"),
            ("await mcp_demo.get_pid()", {"timeout": 60, "servers": "time"}, "error", "not among"),
            ("await asyncio.sleep(99)", {}, "timeout", "Timed out after 0.2 s"),
            ("1", {"timeout": -1}, "validation_error", "`timeout` must be"),
            (None, {}, "validation_error", "`code` is required"),
        ]:
            result = await client.run(code, **options)
            assert (result.success, result.status) == (False, status)
            assert error in result.error


async def test_search():
    async with Client() as client:
        (hit,) = await client.search("add two numbers", limit=1, servers=["demo"], full=True)
        with pytest.raises(RunpydError, match="Did you mean 'demo'"):
            await client.search("add", servers=["dem"])
    assert (hit.name, hit.server, hit.tool, hit.skill) == ("demo__get-sum", "demo", "get-sum", False)
    assert "mcp_demo.get_sum(" in hit.signature
    assert hit.input_schema["required"] == ["a", "b"]


async def test_a_stream_has_all_of_the_output_in_whole_characters():
    code = r"""
import os
from runpyd_runtime.api.values import Image
os.write(1, b'\xc3')
await mcp_demo.echo(message='')
os.write(1, b'\xa9')
print('€' * 200_000, flush=True)
os.write(2, b'\xe2')
display(Image(b'\x89PNG' * 100_000, 'image/png'))
"""
    async with Client() as client:
        *outputs, result = [event async for event in client.stream(code)]
    assert "".join(each.text for each in outputs if each.stream == "stdout") == f"é{'€' * 200_000}\n"
    assert [each.text for each in outputs if each.stream == "stderr"] == ["\ufffd"]
    assert len(result.output) <= 16_001
    assert "The output was cut" in result.notices[0]
    assert result.images == (Image(b"\x89PNG" * 100_000, "image/png"),)


async def test_cancelling_the_task_or_closing_the_stream_interrupts_the_cell(home):
    async with Client(timeout=120) as client:
        await client.run("await mcp_demo.get_pid()")
        task = asyncio.create_task(
            client.run("kept = 0; await mcp_demo.meet(group='a', size=2)\nwhile 1: pass")
        )
        async with client.with_session() as other:
            assert (await other.run("await mcp_demo.meet(group='a', size=2)")).success
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await client.run("kept")).output == "0\n"
        async with contextlib.aclosing(client.stream(SPIN)) as events:
            assert (await anext(events)).text.startswith("started")
        assert (await client.run("kept")).output == "1\n"
    cancelled = home.ask("history", filters={"status": "cancelled"}, all=False, limit=2)
    assert sorted(run["code"][:8] for run in cancelled) == ["kept = 0", "kept = 1"]


async def test_closing_the_client_ends_its_runs_and_its_session(home):
    async with Client() as client:
        async with client:
            await client.run("x = 1")
        assert (await client.run("x")).output == "1\n"
        events = client.stream(SPIN, timeout=120)
        await anext(events)
    with pytest.raises(RunpydError, match="may have run in part"):
        _ = [event async for event in events]
    eventually(lambda: not any(row["temporary"] for row in home.ask("sessions.list", all=True)))
    with pytest.raises(RunpydError, match="not open"):
        await client.run("x")
    async with client:
        assert "NameError" in (await client.run("x")).error


async def test_a_named_session_and_its_background_run_outlive_the_client():
    async with Client(session="nightly") as client:
        assert (await client.run("total = 42; print('sum')", background=True)).status == "running"
    async with Client(session="nightly") as client:
        assert (await client.run("")).output == "sum\n"
        assert (await client.run("total")).output == "42\n"


async def test_a_call_that_awaits_approval_says_how_to_give_it(home, caplog):
    async with Client() as client:
        events = client.stream("await mcp_demo.list_calendar_events()")
        note = await anext(events)
        assert note == Output("note", caplog.messages[-1])
        home.cli(*note.text.partition("runpyd ")[2].split(), env={"RUNPYD_STATE_DIR": str(client.state_dir)})
        *_, result = [event async for event in events]
    assert result.output == "['stand-up']\n"
