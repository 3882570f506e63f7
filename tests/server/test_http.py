import asyncio
import stat

import httpx
import pytest

from tests.support.daemon import eventually

ROUTES = [("POST", "/mcp"), ("GET", "/mcp"), ("GET", "/sse"), ("POST", "/messages/"), ("GET", "/anything")]
CLIENTS = [
    ("http", "legacy"),
    ("http", "auto"),
    ("sse", "legacy"),
    ("sse", "auto"),
    ("stdio", "legacy"),
    ("stdio", "auto"),
]


async def run(client, code, **arguments):
    return (await client.call_tool("run_python", {"code": code, **arguments})).structured_content


def test_every_route_checks_the_token_host_and_origin(shared_daemon):
    daemon = shared_daemon()
    url, token = daemon.endpoint()
    assert url.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=url.removesuffix("/mcp"), trust_env=False) as http:
        for method, path in ROUTES:
            assert http.request(method, path).status_code == 401
            assert http.request(method, path, headers={"Authorization": b"Bearer \xe9"}).status_code == 401
        for method, path in [*ROUTES, ("GET", "/health")]:
            for host in ("evil.example", "localhost.evil.example", "localhost:1@evil.example"):
                assert http.request(method, path, headers=token | {"Host": host}).status_code == 421
            for origin in ("https://evil.example", "null", "http://127.0.0.1.evil.example"):
                assert http.request(method, path, headers=token | {"Origin": origin}).status_code == 403
        assert http.get("/health", headers={"Origin": "http://localhost:6274"}).json() == {"status": "ok"}
        for query in ("project=/no/such/folder", "project=relative", "timeout=soon"):
            refusal = http.post(f"/mcp?{query}", headers=token)
            assert refusal.status_code == 400
            assert query.partition("=")[0] in refusal.text
    modes = {
        name: stat.S_IMODE((daemon.state / name).stat().st_mode)
        for name in (".", "token", "daemon.sock", "state.db")
    }
    assert modes == {".": 0o700, "token": 0o600, "daemon.sock": 0o600, "state.db": 0o600}


def test_the_token_and_further_hosts_can_be_set(new_daemon):
    url, token = new_daemon(RUNPYD_TOKEN="chosen", RUNPYD_ALLOWED_HOSTS="box.example").endpoint()
    assert token == {"Authorization": "Bearer chosen"}
    assert (
        httpx.get(f"{url}/x", headers=token | {"Host": "box.example:80"}, trust_env=False).status_code == 404
    )


@pytest.mark.parametrize(("transport", "mode"), [each for each in CLIENTS if each != ("http", "auto")])
async def test_a_connection_has_a_session_of_its_own_that_ends_with_it(shared_daemon, transport, mode):
    daemon = shared_daemon()
    before = {row["name"] for row in daemon.json("sessions")}
    async with daemon.client(transport, mode=mode) as one, daemon.client(transport, mode=mode) as other:
        assert "demo, odd" in one.instructions
        assert await run(one, "mine = 1") == {"status": "success", "stdout": [], "stderr": []}
        assert (await run(one, "mine"))["stdout"] == ["1"]
        assert "NameError" in (await run(other, "mine"))["error"]
    eventually(lambda: {row["name"] for row in daemon.ask("sessions.list", all=True)} <= before)


async def test_a_stateless_client_is_handed_a_session_or_names_one(shared_daemon):
    daemon = shared_daemon()
    async with daemon.client("http") as client:
        assert client.protocol_version == "2026-07-28"
        first = await client.call_tool("run_python", {"code": "mine = 1"})
        name = first.structured_content["session"]
        assert name in first.content[0].text
        assert await run(client, "mine", session=name) == {"status": "success", "stdout": ["1"], "stderr": []}
        assert "NameError" in (await run(client, "mine"))["error"]
        assert "had expired" in (await run(client, "1", session="s-000000000000"))["notices"][0]
    for transport in ("http", "sse"):
        async with daemon.client(transport, query=f"?session={name}") as client:
            assert (await run(client, "mine"))["stdout"] == ["1"]


@pytest.mark.parametrize(("transport", "mode"), CLIENTS)
async def test_progress_cancellation_and_large_code_on_every_transport(shared_daemon, transport, mode):
    async with shared_daemon().client(transport, mode=mode) as client:
        session, started = f"cancel-{transport}-{mode}", asyncio.Event()

        async def on_progress(progress, total, message):
            assert message == "started"
            started.set()

        arguments = {
            "code": "kept = 1; print('started')\nwhile True: pass",
            "session": session,
            "timeout": 120,
        }
        call = asyncio.create_task(client.call_tool("run_python", arguments, progress_callback=on_progress))
        await started.wait()
        call.cancel()
        assert (await run(client, f"kept + len('{'x' * 10**7}')", session=session))["stdout"] == ["10000001"]
    assert shared_daemon().json("history", "--session", session)[0]["status"] == "cancelled"
