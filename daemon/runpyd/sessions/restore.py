"""Gives a session a kernel, with its checkpoint loaded, and says truthfully what did not come back."""

import time
from collections.abc import Mapping
from typing import Any

from runpyd.errors import RunpydError
from runpyd.sessions.checkpoints import Checkpointer
from runpyd.sessions.kernel import Kernel, KernelDiedError
from runpyd.sessions.lookups import Lookups
from runpyd.sessions.outlines import Outlines
from runpyd.sessions.reach import Reach
from runpyd.sessions.requests import Handlers, WithBlob
from runpyd.sessions.run import Run
from runpyd.sessions.services import Services
from runpyd.store.sessions import SessionRecord

_STEP_SECONDS = 20
_TOTAL_SECONDS = 120
_ATTEMPTS = 4
_MAX_CHUNKS_PER_READ = 64
_MAX_NAMES = 10_000
_NAMES_LISTED = 30


class _Attempt:
    """Serves one try at a restore. Class bodies and decorators run again, so it offers no tools or memory."""

    def __init__(self, services: Services, record: SessionRecord) -> None:
        self.step: str | None = None
        self._store, self._record = services.session_store, record
        self._started_at = self._active_at = time.monotonic()

    def deadline(self) -> float:
        return min(self._active_at + _STEP_SECONDS, self._started_at + _TOTAL_SECONDS)

    async def begin_step(self, name: str) -> None:
        self.step, self._active_at = name, time.monotonic()

    async def read(self, digests: list[str]) -> WithBlob:
        if len(digests) > _MAX_CHUNKS_PER_READ:
            raise RunpydError("Too many chunks at once.")
        self._active_at = time.monotonic()
        chunks = await self._store.read_chunks(self._record.id, [str(digest) for digest in digests])
        # The extra byte makes it a reply with a blob even when every chunk is missing.
        return WithBlob([len(chunk) for chunk in chunks], b"".join(chunks) + b"\0")


async def start_kernel(services: Services, record: SessionRecord, run: Run) -> tuple[Kernel, str | None]:
    """The kernel, and the notice that a restore calls for."""
    # Not limited to this call's servers: earlier cells may have imported from any.
    reach = Reach(services, run.caller, record.id)
    questions = {**Lookups(services.catalog, reach, run).handlers(), **Outlines(services, reach).handlers()}
    skip: list[str] = []
    for _ in range(_ATTEMPTS):
        stored = await services.session_store.digests(record.id) if record.cells else set()
        sandbox = await services.pool.acquire(run.note, record.project)
        checkpointer = Checkpointer(services.session_store, record, sandbox, stored)
        kernel = Kernel(sandbox, checkpointer, services)
        if not record.checkpoint_root or len(skip) == _ATTEMPTS - 1:
            cause = "it would not load" if skip else "no checkpoint was kept"
            notice = _notice(record, [], dict.fromkeys(record.names, cause), restored=False)
            record.names = []
            return kernel, notice
        attempt = _Attempt(services, record)
        handlers: Handlers = {
            **questions,
            "checkpoint.step": attempt.begin_step,
            "checkpoint.read": attempt.read,
        }
        try:
            body = {"root": record.checkpoint_root, "skip": skip}
            outcome = await kernel.restore(body, reach.listing(), handlers, attempt.deadline)
        except BaseException as error:
            services.pool.release(sandbox)
            await kernel.close()
            if not isinstance(error, KernelDiedError):
                raise
            # Only a death that the kernel reported, or a hang, is the checkpoint's fault.
            if not kernel.lost_from_outside:
                skip.append(attempt.step or "")
            continue
        names, lost = names_in(outcome) or [], outcome.get("lost")
        if lost:
            checkpointer.distrust_stored_chunks()
        notice = _notice(record, names, lost if isinstance(lost, dict) else {}, restored=True)
        unsettled = outcome.get("unsettled")
        if isinstance(unsettled, list) and unsettled and record.checkpoint_cell < record.cells:
            files = ", ".join(map(str, unsettled))
            notice = (
                f"{notice} These files may have been saved while the next cell changed them: {files:.600}."
            )
        record.names = names
        return kernel, notice
    raise RunpydError(
        "The sandbox kept dying while the session was restored. Its checkpoint is kept; try again."
    )


def names_in(report: Mapping[str, Any]) -> list[str] | None:
    """The names that a kernel's report lists, if they changed."""
    names = report.get("names")
    return [str(name)[:200] for name in names[:_MAX_NAMES]] if isinstance(names, list) else None


def _notice(record: SessionRecord, names: list[str], lost: Mapping[str, Any], restored: bool) -> str | None:
    if not record.cells:
        return None
    present = set(names)
    reasons = {name: "made after the checkpoint" for name in record.names if name not in present}
    if "the checkpoint" in lost:
        restored, reasons = False, dict.fromkeys(reasons, str(lost["the checkpoint"]))
    else:
        # A class attribute that could not be saved still has what its class statement gave it.
        reasons |= {name: str(why) for name, why in lost.items() if name.partition(".")[0] not in present}
    if not restored:
        state = "The session starts empty in a new sandbox."
    elif record.checkpoint_cell < record.cells:
        later = f"cell {record.cells}" if record.checkpoint_cell + 1 == record.cells else "the cells since"
        state = (
            f"The session was restored to its state after cell {record.checkpoint_cell}, which is older than the "
            f"last cell: what {later} did to variables and files is lost."
        )
    else:
        state = "The session was restored in a new sandbox, with the variables and files of its last cell."
    if not reasons:
        return state
    by_reason: dict[str, list[str]] = {}
    for name, why in list(reasons.items())[:_NAMES_LISTED]:
        by_reason.setdefault(why[:120], []).append(name[:200])
    listed = "; ".join(f"{', '.join(group)} ({why})" for why, group in by_reason.items())
    more = f"; and {len(reasons) - _NAMES_LISTED} more" if len(reasons) > _NAMES_LISTED else ""
    return f"{state} Not restored: {listed}{more}."
