"""What is measured. Each contender opens editors, and spells a call to the trivial server in its own way."""

import contextlib
import gc
import json
import subprocess
import sys
import time
from pathlib import Path

import mcp
import psutil
from anyio.from_thread import start_blocking_portal
from uv import find_uv_bin

from tests.support.daemon import ROOT, eventually
from tests.support.shim import Shim

HERE = Path(__file__).parent
FASTMCP_VERSION = "4.2.10"
# Rules that every call is checked against, and that none matches.
POLICY = '[policy]\ndeny = ["*/delete_*"]\nask = ["github/create_*"]\n'


def upstream(spare_tools=0, kind="bare"):
    return {"command": sys.executable, "args": [str(HERE / "upstream.py"), kind, str(spare_tools)]}


def family(process):
    return [process, *process.children(recursive=True)]


class Runpyd:
    def __init__(self, name, server, new_daemon, engine=None, **settings):
        self.name, self._engine = name, engine
        self._recipe = name, server, new_daemon, engine
        self.daemon = new_daemon(**(engine.env if engine else {}), RUNPYD_POOL_SIZE=2, **settings)
        self.daemon.configure(trivial=server)
        self.daemon.write_settings(POLICY)

    def another(self, **settings):
        return Runpyd(*self._recipe, **settings)

    def open(self):
        return self.daemon.shim()

    def run(self, editor, code):
        return editor.ok(code, timeout=120)

    def call(self, tool, n):
        return f"mcp_trivial.{tool}(n={n})"

    def settle(self):
        """Until the pool is full again, and no sandbox is starting or saving."""

        def quiet():
            status = self.daemon.ask("status")["sandboxes"]
            sessions = self.daemon.ask("sessions.list", all=True)
            saved = all(row["checkpoint_cell"] == row["cells"] for row in sessions if row["state"] == "idle")
            return saved and status["warm"] == 2 and not status["starting"]

        eventually(quiet)

    def processes(self, editors):
        found = family(psutil.Process(self.daemon.pid)) + [
            psutil.Process(each.process.pid) for each in editors
        ]
        return found + (self._engine.processes() if self._engine else [])


class FastMcp:
    def __init__(self, mode, server, folder):
        self.name = f"FastMCP ({mode})"
        self._command = [
            _install_fastmcp(),
            HERE / "fastmcp_proxy.py",
            mode,
            sys.executable,
            *server["args"],
        ]
        self._env = {"HOME": str(folder), "PATH": "/usr/bin:/bin", "FASTMCP_CHECK_FOR_UPDATES": "off"}
        self._server, self._folder = server, folder

    def open(self):
        editor = Shim(self._command, self._env, self._folder)
        editor.greet()
        return editor

    def run(self, editor, code):
        response = editor.request("tools/call", {"name": "execute", "arguments": {"code": code}}).response()
        assert "result" in response, response
        assert not response["result"].get("isError"), response
        return "".join(block["text"] for block in response["result"]["content"])

    def call(self, tool, n):
        return f"call_tool({tool!r}, {{'n': {n}}})"

    def settle(self):
        """It does nothing between calls."""

    def processes(self, editors):
        """Without the copy of the server that each proxy starts, which would count against it."""
        found = [process for editor in editors for process in family(psutil.Process(editor.process.pid))]
        return [process for process in found if process.cmdline()[1:] != self._server["args"]]


@contextlib.contextmanager
def direct(server):
    """Yields `timed(work)`: the milliseconds that `await work(call)` takes on the SDK's own client."""

    async def timed(client, work):
        async def call(tool, n):
            text = (await client.call_tool(tool, {"n": n})).content[0].text
            return json.loads(text) if tool == "records" else text

        began = time.perf_counter()
        await work(call)
        return (time.perf_counter() - began) * 1000

    gc.freeze()  # Else each collection while a result is parsed would walk this program's many modules.
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(mcp.StdioServerParameters(**server))) as client,
    ):
        yield lambda work: portal.call(timed, client, work)


def _install_fastmcp():
    folder = ROOT / ".cache" / f"fastmcp-{FASTMCP_VERSION}"
    python = folder / "bin/python"
    if not (folder / "installed").exists():
        uv = [find_uv_bin(), "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        requirement = f"fastmcp[code-mode]=={FASTMCP_VERSION}"
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", python, requirement], check=True
        )
        (folder / "installed").touch()
    return python
