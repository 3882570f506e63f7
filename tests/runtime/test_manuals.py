"""`help()` and `dir()` give signatures."""

SIGNATURE = "get_sum(*, a: float, b: float) -> float"


def test_help_on_a_server_or_its_package_lists_signatures(shim):
    manual = shim.ok("help(mcp_demo)")
    assert f"await mcp_demo.{SIGNATURE}\n    Add two numbers.\n" in manual
    assert shim.ok("help(mcp.servers.demo)") == shim.ok("help(runtime.servers.demo)") == manual


def test_help_on_a_tool_is_its_signature_and_description(shim):
    manual = f"await mcp_demo.{SIGNATURE}\n\nAdd two numbers."
    assert shim.ok("help(mcp_demo.get_sum)") == manual
    assert shim.ok("print(runtime.servers.demo.get_sum.__doc__)") == manual
    assert shim.ok("import importlib; help(importlib.import_module('servers.demo.get_sum'))") == manual


def test_help_on_a_model_shows_its_fields(shim):
    fields = "class SearchIssuesParams:\n    project: str\n    status: str = 'open'"
    assert shim.ok("help(runtime.servers.demo.SearchIssuesParams)") == fields


def test_help_still_serves_everything_else(shim):
    assert "Serialize ``obj``" in shim.ok("help(json.dumps)")
    assert "search_tool_docs" in shim.ok("help(runtime)")
    assert "mcp_demo\nmcp_odd\n" in shim.ok("help(mcp_servers)")
    assert shim.ok("help()").startswith("# run_python")


def test_dir_prints_signatures_and_holds_names(shim):
    for subject in ("mcp_demo", "mcp.servers.demo", "mcp_demo.get_sum"):
        assert SIGNATURE in shim.value(f"dir({subject})")
    assert shim.value("'get_sum' in dir(mcp_demo)")
    assert shim.value(
        "[await getattr(mcp_demo, name)(a=1, b=2) for name in dir(mcp_demo) if 'sum' in name]"
    ) == [3]
