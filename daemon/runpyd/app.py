"""Builds the daemon's parts and owns their lifetimes."""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator

import uvicorn
from sse_starlette.sse import AppStatus

from runpyd import __version__
from runpyd.listeners import Listeners
from runpyd.logs import redact_logs
from runpyd.policy import Policies
from runpyd.redaction import Redactor
from runpyd.sandbox.pool import Pool
from runpyd.sandbox.provisioner import Provisioner, backends_for
from runpyd.server.conversation import Conversations
from runpyd.server.dashboard.access import Access
from runpyd.server.guard import load_token
from runpyd.server.http import MCP_PATH, http_app
from runpyd.server.local import LocalServer
from runpyd.server.parts import Parts
from runpyd.sessions.approvals import Approvals
from runpyd.sessions.fairness import Fairness
from runpyd.sessions.manager import Sessions
from runpyd.sessions.services import Services
from runpyd.settings import Settings, config_file
from runpyd.store.catalog import CatalogStore
from runpyd.store.database import Database, StoreError
from runpyd.store.journal import Journal
from runpyd.store.memory import MemoryStore
from runpyd.store.sessions import SessionStore
from runpyd.store.skills import SkillStore
from runpyd.tasks import Tasks
from runpyd.toolbox.server import Toolbox
from runpyd.upstream.catalog import Catalog
from runpyd.upstream.config import Discovery
from runpyd.upstream.manager import Upstreams

log = logging.getLogger(__name__)

_HOUSEKEEPING_SECONDS = 300
_OPEN_FILES = 8192


class _HttpServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The daemon handles signals itself, and stops its parts in order.

    async def main_loop(self) -> None:
        # uvicorn's own loop wakes ten times a second, only to see whether it should exit.
        await self.stopping.wait()

    stopping: asyncio.Event


async def serve(settings: Settings, listeners: Listeners, on_ready: Callable[[], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    _allow_more_open_files()
    # Whatever is entered first stops last.
    async with contextlib.AsyncExitStack() as stack:
        database = Database(settings.state.database)
        stack.push_async_callback(database.close)
        await database.open()
        services = await _start_services(settings, database, stack)
        services.discovery.own_port = listeners.port
        parts = Parts(
            **vars(services),
            sessions=Sessions(services),
            conversations=Conversations(),
            catalog_store=CatalogStore(database),
            dashboard_access=Access(),
            url=listeners.origin + MCP_PATH,
            token=load_token(settings),
            started_at=time.time(),
            stop=stop,
        )
        parts.redactor.learn([parts.token])
        await stack.enter_async_context(_serving_http(parts, listeners))
        local = LocalServer(parts)
        stack.push_async_callback(local.close)
        # Before the transports close, so that a running cell's client still hears how it ended.
        stack.push_async_callback(asyncio.sleep, 0.05)
        stack.push_async_callback(parts.sessions.close)
        await local.start(listeners.local)
        stack.callback(local.stop_accepting)
        chores = Tasks()
        stack.push_async_callback(chores.cancel)
        chores.spawn(_keep_house(parts, database))
        parts.pool.wake()
        log.info("runpyd %s is serving %s", __version__, parts.url)
        on_ready()
        await stop.wait()
        log.info("Stopping")


async def _start_services(
    settings: Settings, database: Database, stack: contextlib.AsyncExitStack
) -> Services:
    provisioner = Provisioner(settings, backends_for(settings))
    redactor = Redactor()
    redact_logs(redactor)
    skills = SkillStore(database)
    pool, discovery = Pool(settings, provisioner), Discovery(settings, redactor.learn)
    services = Services(
        settings=settings,
        pool=pool,
        packages=provisioner.packages,
        discovery=discovery,
        upstreams=Upstreams(settings, redactor),
        catalog=Catalog(settings, CatalogStore(database), skills),
        memory=MemoryStore(database),
        skills=skills,
        session_store=SessionStore(database, settings),
        journal=Journal(database, settings, redactor),
        policies=Policies(config_file(os.environ)),
        approvals=Approvals(redactor),
        redactor=redactor,
        fairness=Fairness(),
        toolbox=Toolbox(settings, discovery, provisioner.packages, pool),
    )
    stack.callback(services.journal.flush)
    stack.push_async_callback(lambda: asyncio.gather(services.pool.close(), services.upstreams.close()))
    stack.push_async_callback(services.catalog.close)
    await services.upstreams.end_leftovers()
    await CatalogStore(database).forget_unused()
    await services.journal.open()
    await services.skills.open()
    await services.memory.import_files(settings.state.base / "user_tools" / "memory")
    return services


@contextlib.asynccontextmanager
async def _serving_http(parts: Parts, listeners: Listeners) -> AsyncIterator[None]:
    async with http_app(parts) as app:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=2,
        )
        server = _HttpServer(config)
        server.stopping = asyncio.Event()
        serving = asyncio.create_task(server.serve([listeners.tcp]))
        try:
            yield
        finally:
            AppStatus.should_exit = True  # Ends the open event streams.
            server.stopping.set()
            await serving


async def _keep_house(parts: Parts, database: Database) -> None:
    while True:
        with contextlib.suppress(StoreError):  # Logged there.
            await parts.session_store.expire(keep=parts.sessions.ids_in_use())
            await parts.journal.trim()
            await database.give_back_space()
        await asyncio.sleep(_HOUSEKEEPING_SECONDS)


def _allow_more_open_files() -> None:
    # Each sandbox, server and client takes a few, and launchd starts services with 256.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES), hard)
        )
