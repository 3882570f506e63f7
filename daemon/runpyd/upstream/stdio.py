"""The transport to a server that runs as a child process."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable

import anyio

from runpyd.jsonlines import MAX_MESSAGE
from runpyd.state import UPSTREAM_MARKER, StateDir
from runpyd.tail import Tail
from runpyd.tasks import finishes_within
from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.processes import ProcessTree
from runpyd.upstream.shortcut import Shortcut, ShortcutReader
from runpyd.upstream.spec import StdioSpec

# How long a server gets to exit by itself once its stdin is closed.
_EXIT_SECONDS = 1.0


class _Protocol(asyncio.subprocess.SubprocessStreamProtocol):
    """Reports the exit itself: `Process.wait` also waits for the pipes, which a grandchild may hold open."""

    def __init__(self) -> None:
        super().__init__(MAX_MESSAGE, asyncio.get_running_loop())
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set_result(None)


@contextlib.asynccontextmanager
async def stdio_transport(
    spec: StdioSpec,
    state: StateDir,
    stderr: Tail,
    on_start: Callable[[Shortcut], None],
    on_end: Callable[[str], None],
) -> AsyncIterator[tuple[ShortcutReader, Shortcut]]:
    tree = ProcessTree.new(state)
    try:
        transport, protocol = await asyncio.get_running_loop().subprocess_exec(
            _Protocol,
            spec.executable,
            *spec.args,
            cwd=spec.cwd,
            env={**dict(spec.inherited), **dict(spec.env), UPSTREAM_MARKER: tree.marker},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise UpstreamError(f"{error}. Check its `command` and `cwd`.") from None
    tree.adopt(transport.get_pid())
    stdin, stdout, errors = protocol.stdin, protocol.stdout, protocol.stderr
    assert stdin
    assert stdout
    assert errors

    async def collect_stderr() -> None:
        while data := await errors.read(2**16):
            stderr.add(data)

    async def watch() -> None:
        await asyncio.shield(protocol.exited)
        # Its last words, and maybe its last answer, are still in the pipes.
        await finishes_within(0.2, collector)
        on_end(_describe_exit(transport.get_returncode()))

    def on_stdout_end(reason: str) -> None:
        # Usually the exit follows at once, and says more.
        asyncio.get_running_loop().call_later(0.5, on_end, reason)

    collector, watcher = asyncio.create_task(collect_stderr()), asyncio.create_task(watch())
    on_start(shortcut := Shortcut(stdin))
    try:
        yield ShortcutReader(stdout, shortcut, stderr.add, on_stdout_end), shortcut
    finally:
        shortcut.close()
        with anyio.CancelScope(shield=True):
            family = await asyncio.to_thread(tree.members)
            stdin.close()
            await finishes_within(_EXIT_SECONDS, protocol.exited)
            await asyncio.to_thread(tree.end, family)
            if not await finishes_within(0.1, protocol.exited):
                with contextlib.suppress(OSError):
                    os.killpg(transport.get_pid(), signal.SIGKILL)
            await finishes_within(2, watcher)
            collector.cancel()
            watcher.cancel()
            transport.close()


def _describe_exit(status: int | None) -> str:
    if status is not None and status < 0:
        return f"was killed ({signal.strsignal(-status)})"
    return f"exited with status {status}"
