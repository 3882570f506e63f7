"""The manual that the agent reads, as `runtime.capability_summary()` or as an MCP resource."""

MANUAL_URI = "runpyd://manual"
# The descriptions of two tools that MCP clients can ask for, and that agent frameworks get.
SEARCH_TOOLS = (
    "Find the tools of the user's MCP servers, and saved skills, by name or by what they do. Each hit has the "
    "Python signature by which code calls it."
)
EXECUTE_CODE = (
    "Run Python in a sandbox (no network) where the user's MCP servers are async functions: "
    "`await mcp_<server>.<tool>(arg=...)`. Top-level await works, variables persist, and printed output and the "
    "last expression come back. Results are parsed, failures raise MCPError, asyncio.gather runs in parallel. "
    "Filter in code and print only what you need. In code, `runtime.discovered_servers()` names the servers, "
    '`await runtime.search_tool_docs("what you need")` finds tools, and `print(runtime.capability_summary())` '
    "is the manual."
)
MANUAL = """\
# run_python

Your Python runs in a sandbox with no network and no access to the host's files. Top-level `await` works.
What you print comes back, and so does the value of a final expression. Variables, imports, functions and
the files in /workspace stay for later calls. `asyncio`, `json` and everything below are predefined.

## Find tools
    for hit in await runtime.search_tool_docs("read a file", limit=5):
        print(hit["signature"], hit["description"])
    runtime.discovered_servers()                       # names; detailed=True adds descriptions
    await runtime.query_tool_docs("github")            # the docs of all its tools
    await runtime.query_tool_docs("github", tool="create_issue", detail="full")   # with inputSchema
Also: list_servers(), list_tools(server), describe_server(name), list_loaded_server_metadata().
Each async helper has a `_sync` twin. `help(mcp_github)` prints a server's signatures.

## Call tools
    text = await mcp_filesystem.read_text_file(path="/project/README.md")
    await mcp_servers["my-server"].get_sum({"a": 1, "b": 2})
    from mcp.servers.filesystem import list_directory
    await runtime.call_tool("git", "git_log", {"repo_path": "."})   # raw=True: the whole envelope
    pages = await asyncio.gather(*(mcp_web.fetch(url=url) for url in urls))   # in parallel
Names are lower-cased, with `_` for other characters. Write `from_` for an argument named `from`.

You get structured content or JSON text as dicts and lists, other text as a str, several blocks as a list,
and nothing as None. Keys also read as attributes, but dict methods win: write r["items"].
A failed call raises MCPError; one that the user's policy refuses raises its subclass PolicyError.
`display(x)`, a final expression or `plt.show()` shows you a tool's image, a
matplotlib figure or a Pillow image. The user adds packages: `runpyd packages add pandas matplotlib`.
In a trusted project you can ask for some with `mcp_project.install_dependencies(requirements=[...])`.
`runtime` also has list_resources(server), read_resource(server, uri), list_prompts(server) and
get_prompt(server, name, arguments).

Filter and aggregate in code, and print only what you need. Long output is cut in the middle;
`runtime.last_output()` in the next call returns all of it.

## Remember across sessions
    save_memory(key, value, metadata=None)   load_memory(key, default=None)   update_memory(key, function)
    list_memories()   get_memory_info(key)   memory_exists(key)   delete_memory(key)
Values are JSON.
    save_tool(function)   list_skills()   run_skill(name, *args)   delete_skill(name)
`save_tool`, also a decorator, keeps a function with its imports, helpers and constants. Every later session
has it by name, and search finds it.

## Time
A call that times out keeps its variables, and says which writes it had made: do not repeat those.
For long work set `background`; later calls on that session with empty `code` return its new output and
then its result, and `cancel` stops it. A named `session` outlives the editor and the daemon.
"""
