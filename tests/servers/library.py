"""Resources and prompts: on the real SDK, or with `paged` a bare server whose lists are awkward."""

import json
import sys


def serve_on_the_sdk():
    from mcp.server import MCPServer

    server = MCPServer("library", log_level="CRITICAL")

    @server.resource("docs://settings", mime_type="application/json")
    def settings() -> str:
        return '{"a": 1}'

    @server.resource("docs://bytes/{count}", mime_type="image/png")
    def some_bytes(count: int) -> bytes:
        return bytes(range(count))

    @server.prompt()
    def review(topic: str, depth: int = 1) -> str:
        return f"Review {topic} to depth {depth}"

    server.run()


def serve_pages():
    for request in map(json.loads, sys.stdin):
        page = int((request.get("params") or {}).get("cursor") or 0)
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"resources": {}, "prompts": {}},
                "serverInfo": {"name": "paged", "version": "1"},
            },
            "resources/list": {"resources": [{"uri": f"page:{page}"}, None]}
            | ({"nextCursor": str(page + 1)} if page < 2 else {}),
            "resources/read": {"contents": [{"text": "one"}, {"uri": "page:0", "blob": "AAE="}]},
            "prompts/list": {"prompts": [{"name": f"p{page}"}], "nextCursor": "1"},
            "prompts/get": {
                "messages": [
                    {"role": "user", "content": {"type": "image", "data": "AAE=", "mimeType": "image/gif"}}
                ]
            },
        }
        if "id" in request:
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            body = {"result": results[request["method"]]} if request["method"] in results else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)


serve_pages() if "paged" in sys.argv else serve_on_the_sdk()
