"""The writable side of the folder of sets that a backend's sandboxes mount."""

import json
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from runpyd.sandbox.backend import PACKAGES, Report, SandboxError, SandboxProcess
from runpyd.sandbox.packages import keeper


def keeper_arguments() -> list[str]:
    return ["-I", "-S", "-c", Path(keeper.__file__).read_text("utf-8")]


class KeptShelf:
    """`process` runs the keeper, and sees the sets in `root`. `copy` puts a host folder there as the draft."""

    def __init__(self, process: SandboxProcess, root: str, copy: Callable[[Path], Awaitable[None]]) -> None:
        self._process, self._root, self._copy = process, root, copy

    async def put(self, folder: Path, report: Report) -> None:
        if not await self._ask("has", folder.name):
            report("Copying the packages for the sandboxes")
            await self._copy(folder)
            report("Compiling them to bytecode")
            await self._ask("finish", folder.name, f"{PACKAGES}/{folder.name}")

    async def keep_only(self, names: Collection[str]) -> None:
        await self._ask("prune", *names)

    async def _ask(self, command: str, *arguments: str) -> bool:
        answer = b""
        try:
            await self._process.write(json.dumps([command, self._root, *arguments]).encode() + b"\n")
        except ConnectionError:
            pass
        else:
            while (
                len(answer) < len(b"false\n") and b"\n" not in answer and (data := await self._process.read())
            ):
                answer += data
        if answer not in (b"true\n", b"false\n"):
            reason = (
                self._process.stderr_tail().strip().rpartition("\n")[2][:300] or "the attempt was cut off"
            )
            raise SandboxError(f"The packages could not be stored: {reason}. Check the disk, and try again.")
        return answer == b"true\n"
