"""Whose per-shim settings become the daemon's defaults."""

import json

from tests.support.daemon import python_server

CHOICES = {
    "MCP_SERVERS_CONFIG": "extra.json",
    "RUNPYD_OUTPUT_MODE": "toon",
    "MCP_BRIDGE_TIMEOUT": "7",
    "RUNPYD_TOOLS": "run_python,list_skills",
}
CHOSEN = {"extra": True, "toon": True, "timeout": "7", "tools": ["run_python", "list_skills"]}
USUAL = {"extra": False, "toon": False, "timeout": "30", "tools": ["run_python"]}


def seen_by(shim):
    tools = shim.request("tools/list").response()["result"]["tools"]
    timeout = tools[0]["inputSchema"]["properties"]["timeout"]["description"]
    return {
        "extra": "extra" in shim.greeting["instructions"],
        "toon": shim.call({}).result().text.startswith("```toon"),
        "timeout": timeout.removeprefix("Seconds (default ").partition(",")[0],
        "tools": [tool["name"] for tool in tools],
    }


def test_start_and_restart_keep_the_users_choices_and_a_shims_stay_its_own(new_daemon):
    daemon = new_daemon(RUNPYD_POOL_SIZE=0)
    (daemon.project / "extra.json").write_text(json.dumps({"mcpServers": {"extra": python_server("odd")}}))

    def over_http(**env):
        return daemon.shim(
            "--url", daemon.ask("status")["url"], env={"RUNPYD_TOKEN": daemon.ask("token"), **env}
        )

    assert seen_by(daemon.shim(env=CHOICES)) == CHOSEN
    assert seen_by(daemon.shim()) == seen_by(over_http()) == USUAL
    warning = daemon.cli("start", env=CHOICES).stderr
    assert all(word in warning for word in [*CHOICES, "runpyd restart"])

    assert "does not have" not in daemon.cli("restart", env=CHOICES).stderr
    assert seen_by(daemon.shim(cwd=daemon.home)) == seen_by(over_http()) == CHOSEN
    own = {"RUNPYD_TIMEOUT": "30", "RUNPYD_OUTPUT_MODE": "compact", "RUNPYD_TOOLS": "run_python"}
    assert seen_by(daemon.shim(env=own)) == seen_by(over_http(**own)) == USUAL | {"extra": True}

    daemon.cli("stop")
    daemon.cli("start", env=CHOICES)
    assert seen_by(over_http()) == CHOSEN
