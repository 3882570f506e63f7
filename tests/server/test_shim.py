import json
import socket
import subprocess
from subprocess import PIPE

import pytest

from tests.support.daemon import RUNPYD, eventually, python_server, unused_port

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def test_lines_that_are_not_requests_are_refused_and_the_rest_goes_on(shim):
    shim.write(b"\n{not json\n[]\n")
    assert [shim.unsolicited.get(timeout=60)["error"]["code"] for _ in range(2)] == [-32700, -32600]
    assert shim.value("1 + 1") == 2


def test_piped_requests_are_all_answered_before_the_shim_exits(shared_daemon):
    params = {"name": "run_python", "arguments": {"code": "6 * 7"}, "_meta": MODERN}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    answer = json.loads(shared_daemon().cli("run", input=request).stdout)
    assert answer["result"]["structuredContent"]["stdout"] == ["42"]


def test_when_the_editor_dies_the_shim_exits_and_its_cell_is_cancelled(shared_daemon):
    daemon = shared_daemon()
    params = {
        "name": "run_python",
        "arguments": {"code": "while True: pass", "timeout": 120},
        "_meta": MODERN,
    }
    command = [*RUNPYD, "stdio", "--session", "orphaned"]
    with subprocess.Popen(
        command, env=daemon.start().env, cwd=daemon.project, stdin=PIPE, stdout=PIPE
    ) as shim:
        shim.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        )
        shim.stdin.write(b"\n")
        shim.stdin.flush()
        eventually(lambda: (daemon.session("orphaned") or {}).get("cells"))
    eventually(lambda: daemon.session("orphaned")["state"] == "idle")
    assert daemon.json("history", "--session", "orphaned")[0]["status"] == "cancelled"


def test_a_slow_call_holds_up_no_other_request(shim):
    slow = shim.begin("await mcp_demo.meet(group='relay', size=2)", timeout=100)
    assert shim.request("ping").response()["result"] == {}
    shim.ok("await mcp_demo.meet(group='relay', size=2)", session="second")
    assert slow.result().status == "success"


def test_the_shim_imports_nothing_heavy(shared_daemon):
    imports = shared_daemon().start().cli("stdio", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "runpyd.shim.local" in imported
    assert not imported & {"mcp", "httpx", "asyncio", "pydantic", "psutil"}


def test_a_shim_with_other_settings_says_so(shared_daemon):
    daemon = shared_daemon().start()
    warning = daemon.cli("stdio", env={"MCP_BRIDGE_PIDS": "99", "RUNPYD_TOKEN": "hush"}).stderr
    assert "RUNPYD_PIDS is 128 there, not 99" in warning
    assert "hush" not in warning
    assert daemon.cli("stdio").stderr == ""


def test_one_editors_choices_do_not_become_the_daemons(daemon, tmp_path):
    config = tmp_path / "extra.json"
    config.write_text(json.dumps({"mcpServers": {"extra": python_server("odd")}}))
    first = daemon.shim(env={"MCP_SERVERS_CONFIG": str(config), "RUNPYD_OUTPUT_MODE": "toon"})
    assert first.value("runtime.discovered_servers()") == ("extra",)
    assert daemon.shim().run("runtime.discovered_servers()").text == "()\n"


def test_runpyd_behind_a_wrapper_script_does_not_recurse(daemon, tmp_path):
    wrapper = tmp_path / "helper"
    wrapper.write_text(f"#!/bin/sh\nexec {' '.join(RUNPYD)} stdio\n")
    wrapper.chmod(0o755)
    daemon.configure(helper={"command": str(wrapper)})
    assert "would recurse" in daemon.shim().fails("await mcp_helper.run_python(code='1')")


def test_a_daemon_that_cannot_start_is_explained_and_tried_again(new_daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        shim = new_daemon(RUNPYD_PORT=port).shim(modern=True, greet=False)
        assert f"Port {port}" in shim.request("server/discover").response()["error"]["message"]
        assert "RUNPYD_PORT" in shim.fails("1")
    assert len(shim.stderr().splitlines()) == 1
    assert shim.value("1 + 1") == 2


def test_another_protocol_is_told_what_to_do_but_can_still_ask_for_status(shared_daemon):
    def ask(op):
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as lines:
            connection.connect(str(shared_daemon().start().state / "daemon.sock"))
            connection.sendall(
                json.dumps({"protocol": 99, "version": "9.0", "op": op, "params": {}}).encode() + b"\n"
            )
            return json.loads(lines.readline())

    assert "runpyd restart" in ask("mcp")["error"]
    assert "pid" in ask("status")["result"]


@pytest.mark.parametrize("modern", [False, True])
def test_a_shim_reaches_a_daemon_elsewhere_and_sends_it_no_environment(new_daemon, tmp_path, modern):
    port = unused_port()
    remote, local = new_daemon(RUNPYD_PORT=port, RUNPYD_TOKEN="t"), new_daemon(RUNPYD_TOKEN="t")
    remote.configure(odd=python_server("odd", SEEN="${LOCAL_SECRET:-nothing}"))
    url = remote.start().json("status")["url"]
    shim = local.shim("--url", url, env={"LOCAL_SECRET": "leaked"}, modern=modern)
    assert shim.value("kept = 1; (await mcp_odd.get_environment()).SEEN") == "nothing"
    shim.begin("print('started')\nwhile True: pass", timeout=120).wait_for_line("started").cancel()
    assert shim.ok("print('a\\u2028b')") == "a\u2028b"
    remote.cli("stop")
    assert "cannot be reached" in shim.fails("kept")
    remote.start()
    assert shim.value("kept") == 1
    assert shim.close() == 0
    eventually(lambda: remote.json("sessions") == [])
    assert not local.state.exists()

    wrong = local.shim("--url", url, env={"RUNPYD_TOKEN": "wrong"}, modern=True, greet=False)
    assert "refused RUNPYD_TOKEN" in wrong.fails("1")
