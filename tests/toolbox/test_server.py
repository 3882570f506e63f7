"""The built-in server among the others: trust, search, policy and the journal."""


def test_it_exists_only_while_the_project_is_trusted(daemon):
    (daemon.project / "a.txt").write_text("one\ntwo\n")
    shim = daemon.shim()
    assert "runpyd trust" in shim.fails("await runtime.call_tool('project', 'read_file', {'path': 'a.txt'})")
    assert "every file in the project" in daemon.cli("trust", "--yes").stdout
    assert shim.value("await mcp_project.read_file(path='a.txt', start_line=2)") == "two\n"
    assert "mcp_project.read_file" in shim.ok("print(await runtime.search_tool_docs('read a file'))")
