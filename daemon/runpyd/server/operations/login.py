"""Signing in to a remote server, and out. The command line deals with the browser."""

import contextlib
from typing import Any

from runpyd.errors import RunpydError
from runpyd.server.operations.call import Call
from runpyd.sessions.reach import Reach, speaking_of
from runpyd.upstream.catalog import Source
from runpyd.upstream.errors import UpstreamError


async def prepare_login(call: Call) -> dict[str, Any]:
    source = _source(call)
    with speaking_of(source.entry.name):
        port = call.parts.upstreams.sign_in(source.entry).callback_port
    # Some servers say where to sign in only when they turn a request away.
    with contextlib.suppress(UpstreamError):
        await source.connection.tools()
    return {"name": source.entry.name, "port": port}


async def start_login(call: Call) -> dict[str, Any]:
    entry = _source(call).entry
    with speaking_of(entry.name):
        request = await call.parts.upstreams.sign_in(entry).start_login(int(call.params["port"]))
    return {"url": request.url, "state": request.state}


async def finish_login(call: Call) -> dict[str, Any]:
    source, upstreams = _source(call), call.parts.upstreams
    with speaking_of(source.entry.name):
        await upstreams.sign_in(source.entry).finish_login(call.params["state"], call.params["callback"])
    upstreams.sign_in_changed(source.entry)
    try:
        return {"tools": len(list(await source.connection.tools()))}
    except UpstreamError as error:
        raise RunpydError(f"The sign-in is stored, but server {source.entry.name!r} {error}") from None


async def log_out(call: Call) -> dict[str, Any]:
    entry, upstreams = _source(call).entry, call.parts.upstreams
    with speaking_of(entry.name):
        sign_in = upstreams.sign_in(entry, even_if_unused=True)
        try:
            had_tokens, revoked = await sign_in.log_out()
        finally:
            upstreams.sign_in_changed(entry)
    return {"name": entry.name, "had_tokens": had_tokens, "revoked": revoked}


def _source(call: Call) -> Source:
    return Reach(call.parts, call.caller, None).source(str(call.params["server"]))


OPERATIONS = {
    "login.prepare": prepare_login,
    "login.start": start_login,
    "login.finish": finish_login,
    "logout": log_out,
}
