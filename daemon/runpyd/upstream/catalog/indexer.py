"""Asks many servers for their tools: a few at a time, waiting for none for long, and leaving none running."""

import asyncio
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field

from runpyd.tasks import Tasks, finishes_within
from runpyd.upstream.catalog.keys import keys_of
from runpyd.upstream.catalog.listings import Listing, Listings
from runpyd.upstream.catalog.source import Endpoint, Source
from runpyd.upstream.errors import UpstreamError

SERVERS_AT_ONCE = 4
# After this long a slow server gives up its turn, and goes on in the background.
TURN_SECONDS = 5
# The longest that a survey waits for one server, and for all of them however many are queued.
PATIENCE_SECONDS = 10
WAIT_SECONDS = 15
_RETRY_SECONDS = 30


@dataclass(eq=False)
class _Job:
    # Done when the server has answered, or is no longer waited for.
    turn: "asyncio.Task[None]" = field(init=False)
    outcome: "asyncio.Future[Listing | str]" = field(default_factory=asyncio.Future)
    created_at: float = field(default_factory=time.monotonic)
    # Why the attempt before this one failed. Nobody waits for a second attempt.
    earlier_failure: str | None = None

    @property
    def failure(self) -> str | None:
        outcome = self.outcome.result() if self.outcome.done() else self.earlier_failure
        return outcome if isinstance(outcome, str) else None


class Indexer:
    def __init__(self, listings: Listings, tasks: Tasks) -> None:
        self._listings, self._tasks = listings, tasks
        self._turns = asyncio.Semaphore(SERVERS_AT_ONCE)
        self._jobs: dict[str, _Job] = {}
        self._wanted: weakref.WeakSet[Endpoint] = weakref.WeakSet()

    def keep_running(self, source: Source) -> None:
        self._wanted.add(source.connection)

    async def survey(self, sources: Sequence[Source]) -> list[Listing | str]:
        """Each server's listing, or why there is none."""
        known = [await self._listings.get(source.entry) for source in sources]
        jobs = {
            index: self._job(source)
            for index, source in enumerate(sources)
            # One that runs anyway may have announced a change.
            if not known[index] or source.connection.state == "connected"
        }
        if awaited := [job for job in jobs.values() if not job.failure]:
            left = max(job.created_at for job in awaited) + WAIT_SECONDS - time.monotonic()
            await asyncio.wait([job.turn for job in awaited], timeout=max(left, 0))
        for index in jobs:
            known[index] = await self._listings.get(sources[index].entry)
        return [listing or jobs[index].failure or "is still starting." for index, listing in enumerate(known)]

    async def ask_again(self, source: Source) -> Listing | str:
        """Waits as long as the server may take to start."""
        return await asyncio.shield(self._job(source, refresh=True).outcome)

    def _job(self, source: Source, refresh: bool = False) -> _Job:
        key = keys_of(source.entry).listing
        last = self._jobs.get(key)
        if last and not last.outcome.done():
            return last
        # The connection forgets its error when there is new hope, as after a sign-in.
        failure = last.failure if last and source.connection.state != "idle" else None
        if last and failure and not refresh and time.monotonic() < last.created_at + _RETRY_SECONDS:
            return last
        job = self._jobs[key] = _Job(earlier_failure=failure)
        job.turn = self._tasks.spawn(self._take_turn(job, source, refresh))
        return job

    async def _take_turn(self, job: _Job, source: Source, refresh: bool) -> None:
        running = source.connection.state == "connected"
        async with asyncio.Semaphore() if running else self._turns:
            self._tasks.spawn(self._ask(job, source, refresh))
            await finishes_within(TURN_SECONDS, job.outcome)
        await finishes_within(PATIENCE_SECONDS - TURN_SECONDS, job.outcome)

    async def _ask(self, job: _Job, source: Source, refresh: bool) -> None:
        connection = source.connection
        ours = connection.state in ("idle", "failed")
        if ours:
            self._wanted.discard(connection)
        outcome: Listing | str = "could not be indexed. See `runpyd logs`."
        try:
            outcome = await self._listings.record(source.entry, await connection.tools(refresh))
        except UpstreamError as error:
            outcome = str(error)
        finally:
            if ours and connection not in self._wanted and isinstance(outcome, Listing):
                connection.stop()
            job.outcome.set_result(outcome)
