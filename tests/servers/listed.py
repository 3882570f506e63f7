"""A stdio server whose tools are in a JSON file, `listed.py FILE`, so that tests can have any schema and result.

The file is read anew for each request. A tool returns the envelope under its `result` key, or else the
envelope in its `envelope` argument, or else its arguments. Each start and call is noted in `FILE.ledger`.
"""

import json
import sys

FILE = sys.argv[1]


def note(line):
    with open(f"{FILE}.ledger", "a") as ledger:
        ledger.write(f"{line}\n")


def tools():
    with open(FILE) as file:
        return json.load(file)


def answer(method, params):
    if method == "initialize":
        info = {"name": "listed", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        }
    if method == "tools/list":
        return {
            "result": {"tools": [{key: tool[key] for key in tool if key != "result"} for tool in tools()]}
        }
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    arguments = params.get("arguments", {})
    note(f"{params['name']} {json.dumps(arguments)}")
    tool = next(tool for tool in tools() if tool["name"] == params["name"])
    echo = {"content": [{"type": "text", "text": json.dumps(arguments)}]}
    return {"result": tool.get("result") or arguments.get("envelope") or echo}


note("start")
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        body = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
