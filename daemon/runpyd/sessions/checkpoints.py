"""Asks a kernel for checkpoints, stores what it sends, and serves the chunks back for a restore."""

import asyncio
import itertools
import logging
import time
from dataclasses import dataclass, field
from typing import Any

from runpyd.sandbox.channel import Sandbox
from runpyd.settings import MIB
from runpyd.store.database import StoreError
from runpyd.store.sessions import SessionRecord, SessionStore
from runpyd.tasks import Tasks, finishes_within
from runpyd_runtime.wire import CHUNK_SIZE, MAX_FILE_BYTES, MAX_VARIABLE_BYTES, Frame, Kind, WireError

log = logging.getLogger(__name__)

# A snapshot follows a cell at once while credit lasts. A rapid series of cells gets one a second,
# and one more when it pauses.
_BURST, _CREDIT_PER_SECOND, _PAUSE_SECONDS = 8, 1.0, 0.25
# Small snapshots may overlap, so that none is skipped just because the last is still being written.
_OVERLAP, _SMALL_SECONDS = 3, 0.25
_GIVE_UP_SECONDS = 300
_MAX_BYTES = MAX_VARIABLE_BYTES + MAX_FILE_BYTES + 32 * MIB
_MAX_CHUNKS = 100_000


@dataclass
class _Snapshot:
    cell: int
    started_at: float = field(default_factory=time.monotonic)
    needed: set[str] = field(default_factory=set)
    received_bytes: int = 0
    received_chunks: int = 0
    ended: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Checkpointer:
    def __init__(
        self, store: SessionStore, record: SessionRecord, sandbox: Sandbox, stored: set[str]
    ) -> None:
        # Why the newest checkpoint could not be stored.
        self.store_problem: str | None = None
        self._store, self._record, self._sandbox = store, record, sandbox
        # All chunks in the database, those that the checkpoint there needs, and those not to ask for again.
        self._stored, self._committed, self._known = stored, set(stored), set(stored)
        self._snapshots: dict[int, _Snapshot] = {}
        self._ids = itertools.count(1)
        self._last_committed = 0
        self._idle = self._due = False
        self._credit, self._credited_at, self._last_seconds = float(_BURST), time.monotonic(), 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._tasks = Tasks()

    def distrust_stored_chunks(self) -> None:
        """Something did not load, so have everything sent again."""
        self._known.clear()

    def save_before_long_run(self) -> None:
        """Credit or not: the next chance may be an hour away."""
        if self._due:
            self._request()

    def cell_started(self) -> None:
        self._idle = False
        if self._timer:
            self._timer.cancel()

    def cell_ended(self) -> None:
        self._idle = self._due = True
        self._schedule()

    async def flush(self, seconds: float) -> None:
        """One last checkpoint: threads and child processes may have changed things since the last cell."""
        self.cell_started()
        await self.finish(seconds)
        if not self._sandbox.ended.done():
            self._request()
            await self.finish(seconds)

    async def finish(self, seconds: float) -> None:
        if ends := [snapshot.ended for snapshot in self._snapshots.values()]:
            await finishes_within(seconds, asyncio.gather(*ends))

    async def close(self) -> None:
        self.cell_started()
        await self._tasks.cancel()

    def abandon(self) -> None:
        """Nothing more will arrive."""
        for number in list(self._snapshots):
            self._snapshots.pop(number).ended.set_result(None)

    async def receive(self, frame: Frame) -> None:
        body = frame.body()
        number = body.get("id")
        if not isinstance(number, int) or not (snapshot := self._snapshots.get(number)):
            return
        try:
            if frame.kind is Kind.CHUNK:
                await self._add(snapshot, body, frame.blob)
                return
            del self._snapshots[number]
            await self._commit(number, snapshot, body)
        except StoreError as error:
            self.store_problem = str(error)
            self._snapshots.pop(number, None)
        finally:
            if number not in self._snapshots and not snapshot.ended.done():
                self._last_seconds = time.monotonic() - snapshot.started_at
                snapshot.ended.set_result(None)
                self._schedule()

    def _schedule(self) -> None:
        if not (self._idle and self._due):
            return
        now = time.monotonic()
        for number in [n for n, each in self._snapshots.items() if now - each.started_at > _GIVE_UP_SECONDS]:
            self._snapshots.pop(number).ended.set_result(None)
        slowest = max([self._last_seconds, *(now - each.started_at for each in self._snapshots.values())])
        small = slowest < _SMALL_SECONDS
        if len(self._snapshots) >= (_OVERLAP if small else 1):
            return  # The end of one of them comes back here.
        self._credit = min(_BURST, self._credit + (now - self._credited_at) * _CREDIT_PER_SECOND)
        self._credited_at = now
        # A large state costs more, so that saving it does not crowd out a series of cells.
        cost = 1 if small else min(_BURST, 5 * slowest * _CREDIT_PER_SECOND + 1)
        if self._timer:
            self._timer.cancel()
        if self._credit >= cost:
            self._take(cost)  # At once, ahead of any cell that is queued.
        else:
            self._timer = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._take, cost)

    def _take(self, cost: float) -> None:
        self._credit = max(0, self._credit - cost)
        self._request()

    def _request(self) -> None:
        self._due = False
        number = next(self._ids)
        self._snapshots[number] = _Snapshot(self._record.cells)
        self._tasks.spawn(self._sandbox.send(Kind.CHECKPOINT, {"id": number, "known": list(self._known)}))

    async def _add(self, snapshot: _Snapshot, body: dict[str, Any], blob: bytes) -> None:
        snapshot.needed.update(_digests(body.get("keep", [])))
        snapshot.received_bytes += len(blob)
        snapshot.received_chunks += bool(blob)
        chunks = max(len(snapshot.needed), snapshot.received_chunks)
        if len(blob) > CHUNK_SIZE or snapshot.received_bytes > _MAX_BYTES or chunks > _MAX_CHUNKS:
            raise StoreError("The session has too many variables and files for a checkpoint.")
        if blob:
            (digest,) = _digests([body.get("digest")])
            await self._store.add_chunk(self._record.id, digest, blob)
            self._stored.add(digest)
            self._known.add(digest)

    async def _commit(self, number: int, snapshot: _Snapshot, body: dict[str, Any]) -> None:
        record = self._record
        cell, root, needed = record.checkpoint_cell, record.checkpoint_root, self._committed
        if "root" not in body or not snapshot.needed <= self._stored:
            log.warning("A checkpoint of session %r failed: %.200r", record.name, body.get("failure"))
            self._due |= body.get("retry") is True
        elif number > self._last_committed:
            cell, root, needed = snapshot.cell, _digests(body["root"]), snapshot.needed
            self._last_committed = number
        # A snapshot under way counts on the chunks that it was told of.
        stale = set() if self._snapshots else self._stored - needed
        self._known -= stale
        await self._store.commit_checkpoint(record.id, cell, root, stale)
        self._stored -= stale
        record.checkpoint_cell, record.checkpoint_root, self._committed = cell, root, needed
        self.store_problem = None


def _digests(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) and len(each) <= 64 for each in value):
        raise WireError("a checkpoint's list of chunks is malformed")
    return value
