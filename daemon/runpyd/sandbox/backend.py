"""The seam between the pool and whatever makes sandboxes."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from runpyd.errors import RunpydError
from runpyd.settings import MIB

WORKSPACE = "/workspace"
# The one mount, which is read-only. It holds sets of packages.
PACKAGES = "/runpyd/packages"
SHM_SIZE = 64 * MIB
CPU_PERIOD = 100_000
# The environment that a backend gives its process, on top of an image's own.
ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "MPLBACKEND": "Agg"}

Report = Callable[[str], None]


def cpu_quota(cpus: float) -> int:
    return max(1000, round(cpus * CPU_PERIOD))  # The kernel's smallest quota.


class SandboxError(RunpydError):
    """No sandbox could be had."""


class SandboxProcess(Protocol):
    """Python, running as process 1 behind the walls, with one byte stream each way."""

    async def read(self) -> bytes:
        """The next bytes of its stdout; empty once it has ended or cannot be reached. Never raises."""

    async def write(self, data: bytes) -> None:
        """Write to its stdin, with backpressure. Raises ConnectionError once it cannot be reached."""

    def stderr_tail(self) -> str:
        """The last few kilobytes of its stderr, which explain a failure to start."""

    async def destroy(self) -> None:
        """Kill it and remove every trace. Takes bounded time, never raises, and may be repeated."""


class Shelf(Protocol):
    """The sets of packages that a backend's sandboxes, the running ones too, see in PACKAGES."""

    async def put(self, folder: Path, report: Report) -> None:
        """Add this host folder under its own name, unless it is there. It appears whole or not at all."""

    async def keep_only(self, names: Collection[str]) -> None:
        """Delete the other sets."""


class Backend(Protocol):
    """Every failure leaves a backend as SandboxError, with the remedy in its message."""

    name: str

    async def prepare(self, report: Report) -> None:
        """Get ready to launch: find the engine, clear this daemon's leftovers, fetch the image.

        `report` takes one line of progress at a time. After a failed launch this is called again, while
        other sandboxes may be in use.
        """

    async def launch(self, python_arguments: Sequence[str]) -> SandboxProcess:
        """Start Python with these arguments in WORKSPACE. A cancelled launch leaves nothing behind."""

    def shelf(self) -> AbstractAsyncContextManager[Shelf]:
        """Write access to the packages, for one user at a time."""

    def limits(self) -> dict[str, str | None]:
        """How `memory`, `pids`, `cpus`, `network`, `filesystem` and `privileges` are enforced.

        Each value is a short phrase, or None where this backend does not enforce the limit. The kernel
        then falls back on resource limits for `memory` and `pids`.
        """

    async def rest(self) -> None:
        """No sandbox is left: stop any engine that runpyd itself started. `prepare` starts it again."""

    async def close(self) -> None:
        """Release everything. It may follow a failed or cancelled `prepare`."""
