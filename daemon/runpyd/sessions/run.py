"""One run of a cell: what was asked, what has happened so far, and the result."""

import asyncio
import base64
import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from runpyd.caller import Caller
from runpyd.sessions.output import KEPT_BYTES, Output, shorten
from runpyd.sessions.questions import Question
from runpyd.settings import MIB

MAX_IMAGES = 8
# In base64 this is 5 MiB, the most that some model APIs take.
MAX_IMAGE_BYTES = 15 * MIB // 4
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_NOTICES = 12
_MAX_TOOLS_NAMED = 10

Status = Literal["success", "error", "timeout", "validation_error", "running"]
StopReason = Literal["timeout", "cancelled", "shutdown"]


@dataclass(frozen=True)
class RunRequest:
    code: str
    timeout: float
    servers: tuple[str, ...] = ()
    session: str | None = None
    background: bool = False
    cancel: bool = False
    # The name of the script that the code came from.
    file: str | None = None


@dataclass
class RunResult:
    status: Status
    stdout: str = ""
    stderr: str = ""
    error: str | None = None
    notices: list[str] = field(default_factory=list)
    # Each is {mime_type, base64}.
    images: list[dict[str, str]] = field(default_factory=list)
    # A name that runpyd made up, for the client to pass next time.
    session: str | None = None
    # The argument of sys.exit, if the code called it.
    exit_code: int | None = None
    duration_ms: float = 0
    tool_calls: int = 0


class Watcher:
    """Follows a run while a client waits for it. This one ignores everything."""

    # False while the client is away with a question, and may never come back for the result.
    listening = True

    async def output(self, stream: str, data: bytes) -> None:
        """The sandbox is not read while this waits."""

    def note(self, line: str) -> None:
        """Progress that is not output, such as that of pulling an image."""

    def ask(self, question: Question) -> bool:
        """Show a question to the person behind the client. False if this client cannot."""
        return False


class Run:
    def __init__(self, request: RunRequest, caller: Caller, limit: float) -> None:
        self.request, self.caller, self.limit = request, caller, limit
        self.watchers: set[Watcher] = set()
        self.output = Output()
        self.status: Status = "running"
        self.error: str | None = None
        self.exit_code: int | None = None
        self.notices: list[str] = []
        self.tool_calls = 0
        # (server.tool, outcome): how many calls that may write ended so.
        self.writes: Counter[tuple[str, str]] = Counter()
        self.started_at: float | None = None
        self.duration_ms = 0.0
        loop = asyncio.get_running_loop()
        self.stopping: asyncio.Future[StopReason] = loop.create_future()
        self.finished: asyncio.Future[None] = loop.create_future()
        # A background run hands out its output in parts.
        self._unread = Output() if request.background else self.output
        self._images: list[dict[str, str]] = []
        self._waits = 0
        self._waiting_since = self._waited = 0.0

    def seconds_left(self) -> float:
        """Time spent waiting for a person does not count."""
        now = self._waiting_since if self._waits else time.monotonic()
        return self.limit - (now - (self.started_at or now) - self._waited)

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        if not self._waits:
            self._waiting_since = time.monotonic()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                self._waited += time.monotonic() - self._waiting_since

    def ask(self, question: Question) -> bool:
        return any(watcher.ask(question) for watcher in self.watchers)

    def stop(self, reason: StopReason) -> None:
        if not self.stopping.done():
            self.stopping.set_result(reason)

    def finish(self, status: Status, *errors: str | None) -> None:
        self.status, self.error = status, "\n".join(filter(None, errors)) or None
        if self.started_at is not None:
            self.duration_ms = round((time.monotonic() - self.started_at) * 1000, 3)

    async def add_output(self, stream: str, data: bytes) -> None:
        for output in {self.output, self._unread}:
            output.streams[stream].add(data)
        for watcher in list(self.watchers):
            await watcher.output(stream, data)

    def add_image(self, mime_type: str, data: bytes) -> None:
        if mime_type not in _IMAGE_TYPES:
            self.notice("An image was not shown: models read only PNG, JPEG, GIF and WebP.")
        elif len(data) > MAX_IMAGE_BYTES or len(self._images) >= MAX_IMAGES:
            self.notice(
                f"An image was not shown: a result holds {MAX_IMAGES} of {MAX_IMAGE_BYTES / MIB} MiB each."
            )
        else:
            self._images.append({"mime_type": mime_type, "base64": base64.b64encode(data).decode()})

    def notice(self, text: str) -> None:
        if text not in self.notices and len(self.notices) < _MAX_NOTICES:
            self.notices.append(text)

    def note(self, line: str) -> None:
        for watcher in self.watchers:
            watcher.note(line)

    def text(self, limit: int) -> str:
        """The output and the error, as a result of this size shows them."""
        stdout, stderr, error, _ = self._fitted(self.output, limit)
        return stdout + stderr + (error or "")

    def _fitted(self, output: Output, limit: int) -> tuple[str, str, str | None, bool]:
        error = self.error and shorten(self.error, max(limit // 2, limit - output.size))
        stdout, stderr, cut = output.fitted(limit - len(error or ""))
        return stdout, stderr, error, cut

    def take_result(self, max_output: int) -> RunResult:
        """What has not been handed out yet. The output and the error share `max_output` characters."""
        output, images, notices = self._unread, self._images, self.notices
        self._unread, self._images, self.notices = Output(), [], []
        stdout, stderr, error, cut = self._fitted(output, max_output)
        if cut:
            kept = all(capture.complete for capture in self.output.streams.values())
            part = "all of it" if kept else f"its first {KEPT_BYTES // MIB} MiB and its end"
            notices.append(
                f"The output was cut. In the next call, `text = runtime.last_output()` gets {part}."
            )
        if self.status in ("error", "timeout") and (writes := describe_writes(self.writes.elements())):
            notices.append(writes)
        return RunResult(
            self.status,
            stdout,
            stderr,
            error,
            notices,
            images,
            exit_code=self.exit_code,
            duration_ms=self.duration_ms,
            tool_calls=self.tool_calls,
        )


def describe_writes(writes: Iterable[tuple[str, str]]) -> str | None:
    """What a failed cell had already changed, so that the agent does not do it twice."""
    by_tool: dict[str, Counter[str]] = {}
    for tool, outcome in writes:
        if outcome != "failed":
            by_tool.setdefault(tool if tool.isprintable() else ascii(tool), Counter())[outcome] += 1
    if not by_tool:
        return None
    lines = [
        f"{tool}: " + ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
        for tool, outcomes in by_tool.items()
    ]
    if len(lines) > _MAX_TOOLS_NAMED:
        lines[_MAX_TOOLS_NAMED:] = [f"{len(lines) - _MAX_TOOLS_NAMED} more tools (see `runpyd history`)"]
    return f"Writes before the cell stopped; do not repeat those done, and check those unknown. {'; '.join(lines)}"
