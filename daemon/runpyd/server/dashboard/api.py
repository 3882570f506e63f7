"""What the page asks for. It can look, and answer approvals; nothing here runs code."""

import dataclasses
import json
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from runpyd import __version__
from runpyd.caller import Caller
from runpyd.errors import RunpydError
from runpyd.server.dashboard import approvals
from runpyd.server.dashboard.gate import API_PATH, VIEWER
from runpyd.server.dashboard.servers import Servers
from runpyd.server.dashboard.texts import excerpt
from runpyd.server.parts import Parts
from runpyd.settings import home_folder

_RUNS = 200
_LATEST_RUNS = 5
_ROWS = 500
_MAX_BODY = 4096

_Handler = Callable[[Request], Awaitable[Any]]


def dashboard_api(parts: Parts) -> ASGIApp:
    api = _Api(parts)
    reading: dict[str, _Handler] = {
        "pulse": api.pulse,
        "overview": api.overview,
        "servers": api.servers,
        "tools": api.tools,
        "sessions": api.sessions,
        "runs": api.runs,
        "run": api.run,
        "memory": api.memory,
        "record": api.record,
        "skills": api.skills,
    }
    routes = [Route(f"{API_PATH}/{name}", _endpoint(handler)) for name, handler in reading.items()]
    routes.append(Route(f"{API_PATH}/answer", _endpoint(api.answer), methods=["POST"]))
    return Router(routes, redirect_slashes=False)


def _endpoint(handler: _Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            # As ASCII: text from a sandbox or a server may hold half a surrogate pair.
            return Response(json.dumps(await handler(request)), media_type="application/json")
        except RunpydError as error:
            return PlainTextResponse(f"{error}\n".encode(errors="replace"), 400)
        except RecursionError:
            return PlainTextResponse("A value here is nested too deeply to be shown.\n", 400)

    return endpoint


class _Api:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._servers = parts, Servers(parts)

    async def pulse(self, request: Request) -> dict[str, Any]:
        """Asked for every second, so it touches neither the database nor a file."""
        viewer: Caller = request.scope[VIEWER]
        return {
            "now": time.time(),
            "version": __version__,
            "home": str(home_folder(viewer.env)),
            "approvals": approvals.questions(self._parts),
        }

    async def answer(self, request: Request) -> None:
        approvals.answer(self._parts, request.query_params.get("id", ""), await _json_body(request))

    async def overview(self, request: Request) -> dict[str, Any]:
        parts = self._parts
        return {
            "daemon": {"pid": os.getpid(), "url": parts.url, "started_at": parts.started_at},
            "pool": await parts.pool.describe(),
            "schemas": await self._servers.schema_sizes(request.scope[VIEWER]),
            "results": await parts.journal.totals(),
            "runs": await self._newest_runs(_LATEST_RUNS),
        }

    async def servers(self, request: Request) -> dict[str, Any]:
        projects = await self._projects(request)
        caller = _in_chosen_project(request, projects)
        listing = await self._servers.listing(caller)
        return listing | {"project": str(caller.project or ""), "projects": projects}

    async def tools(self, request: Request) -> list[dict[str, Any]]:
        caller = _in_chosen_project(request, await self._projects(request))
        return await self._servers.tools(caller, request.query_params.get("server", ""))

    async def sessions(self, request: Request) -> dict[str, Any]:
        return _matching(request, await self._parts.sessions.summaries(), "name", "project", "state")

    async def runs(self, request: Request) -> dict[str, Any]:
        runs = await self._newest_runs(_RUNS)
        return _matching(request, runs, "code", "session", "project", "client", "status")

    async def run(self, request: Request) -> dict[str, Any]:
        number = request.query_params.get("id", "")
        valid = number.isascii() and number.isdigit() and len(number) < 19
        if not (found := valid and await self._parts.journal.runs(id=int(number))):
            raise RunpydError(
                f"The journal has no run {number!r:.40}. `runpyd history` lists those it keeps."
            )
        calls = found[0]["calls"]
        return found[0] | {"calls": calls[:_ROWS], "call_count": len(calls)}

    async def memory(self, request: Request) -> dict[str, Any]:
        page = _matching(request, await self._parts.memory.summaries(), "key")
        for row in page["rows"]:
            row["metadata"] = self._parts.redactor.redact(row["metadata"])[:300]
        return page

    async def record(self, request: Request) -> dict[str, Any]:
        key = request.query_params.get("key", "")
        if not (record := await self._parts.memory.load(key)):
            raise RunpydError(f"There is no memory {key!r:.200}. `runpyd memory` lists the keys.")
        redact = self._parts.redactor.redact_json
        return {field: excerpt(redact(json.loads(record[field]))) for field in ("value", "metadata")}

    async def skills(self, request: Request) -> dict[str, Any]:
        skills = self._parts.redactor.redact_json(await self._parts.skills.summaries())
        return _matching(request, skills, "name", "signature", "description")

    async def _newest_runs(self, limit: int) -> list[dict[str, Any]]:
        return sorted(await self._parts.journal.summaries(limit), key=lambda run: -run["id"])

    async def _projects(self, request: Request) -> list[str]:
        """The viewer's, and those that have sessions. The page cannot point discovery at any other folder."""
        used = {row["project"] for row in await self._parts.sessions.summaries()}
        return sorted({str(request.scope[VIEWER].project or ""), *filter(os.path.isdir, used)})


def _in_chosen_project(request: Request, projects: list[str]) -> Caller:
    viewer: Caller = request.scope[VIEWER]
    if (project := request.query_params.get("project")) not in projects:
        return viewer
    return dataclasses.replace(viewer, project=Path(project) if project else None)


def _matching(request: Request, rows: list[dict[str, Any]], *fields: str) -> dict[str, Any]:
    words = request.query_params.get("filter", "").casefold().split()

    def matches(row: dict[str, Any]) -> bool:
        text = " ".join(str(row[field] or "") for field in fields).casefold()
        return all(word in text for word in words)

    found = list(filter(matches, rows)) if words else rows
    return {"rows": found[:_ROWS], "matches": len(found), "total": len(rows)}


async def _json_body(request: Request) -> Any:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_BODY:
                break
        return json.loads(body[:_MAX_BODY])
    except (ValueError, RecursionError, ClientDisconnect):
        raise RunpydError(f"Send a JSON object of at most {_MAX_BODY} bytes.") from None
