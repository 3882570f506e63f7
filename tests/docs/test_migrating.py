"""Users of the replaced systems follow docs/migrating.md."""

import json
import sys

from tests.support.examples import examples

PAGE = "docs/migrating.md"


def test_from_the_code_execution_server(reader, terminal):
    config = reader.home / ".claude.json"
    bridge = {"command": "uvx", "args": ["mcp-server-code-execution-mode", "run"]}
    config.write_text(json.dumps({"mcpServers": {"bridge": bridge, "mine": {"command": "cat"}}}))
    listed = terminal(*examples(PAGE, "sh", "From MCP Code Execution Server"))
    assert list(json.loads(config.read_text())["mcpServers"]) == ["bridge", "mine", "runpyd"]
    assert "\nmine " in listed
    assert "\nbridge " not in listed
    config.unlink()


def test_from_the_python_runtime(reader, terminal):
    heading = "From MCP Code Execution - Python Runtime"
    git = {"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", "."]}
    (reader.project / "mcp_config.json").write_text(json.dumps({"mcpServers": {"git": git}}))
    (reader.project / "workspace").mkdir()
    (reader.project / "workspace/status.py").write_text(*examples(PAGE, "python", heading))
    printed = terminal(*examples(PAGE, "sh", heading))
    assert "git (needs trust)" in printed
    assert "Untracked files" in printed
    assert "Add the app" in printed
