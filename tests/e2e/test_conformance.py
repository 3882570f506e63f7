"""The protocol's own conformance suite, and the MCP Inspector."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.support.daemon import ROOT, RUNPYD, npm_tool

BOTH_ERAS = ["tools-list", "dns-rebinding-protection", "server-sse-multiple-streams"]
SCENARIOS = {
    "2025-11-25": [*BOTH_ERAS, "server-initialize", "server-session-lifecycle", "ping"],
    "2026-07-28": [*BOTH_ERAS, "http-header-validation", "server-stateless", "caching"],
}
# Checks that need a tool or prompts made for the suite, where runpyd has one tool.
NEEDS_A_FIXTURE = re.compile(r"Not testable: |prompts/list returned JSON-RPC error -32601")


def node(tool, *args, env):
    command = [npm_tool("node"), npm_tool(tool), *map(str, args)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=150)


@pytest.fixture(scope="module")
def url_without_token(shared_daemon):
    """The suite cannot send a token, so a relay adds that header and changes nothing else."""
    url, headers = shared_daemon().endpoint()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, ROOT / "tests/support/token_relay.py", str(listener.fileno()), url]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], env=os.environ | headers) as relay:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            relay.send_signal(signal.SIGKILL)


@pytest.mark.parametrize(
    ("version", "scenario"), [(v, name) for v, names in SCENARIOS.items() for name in names]
)
def test_conformance(shared_daemon, url_without_token, tmp_path, version, scenario):
    options = ["--url", url_without_token, "--scenario", scenario, "--spec-version", version, "-o", tmp_path]
    done = node("conformance", "server", *options, env=shared_daemon().env)
    (report,) = tmp_path.rglob("checks.json")
    checks = json.loads(report.read_text())
    assert any(check["status"] == "SUCCESS" for check in checks), done.stdout
    failed = {check["id"]: check.get("errorMessage", "") for check in checks if check["status"] == "FAILURE"}
    assert {name: why for name, why in failed.items() if not NEEDS_A_FIXTURE.match(why)} == {}


@pytest.mark.parametrize(
    ("transport", "era"), [("mcp", "legacy"), ("mcp", "modern"), ("sse", "legacy"), ("stdio", "modern")]
)
def test_the_inspector_calls_run_python(shared_daemon, tmp_path, transport, era):
    daemon = shared_daemon()
    url, headers = daemon.endpoint()
    server = {
        "type": "http" if transport == "mcp" else "sse",
        "url": url.replace("/mcp", f"/{transport}"),
        "headers": headers,
    }
    if transport == "stdio":
        server = {"command": RUNPYD[0], "args": [*RUNPYD[1:], "stdio"], "env": daemon.env}
    config = tmp_path / "inspector.json"
    config.write_text(json.dumps({"mcpServers": {"runpyd": server}}))
    call = ["--method", "tools/call", "--tool-name", "run_python", "--tool-arg", "code=print(6 * 7)"]
    options = ["--config", config, "--server", "runpyd", "--protocol-era", era, *call]
    done = node("mcp-inspector", "--cli", *options, env=daemon.env | {"HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["structuredContent"]["stdout"] == ["42"]
