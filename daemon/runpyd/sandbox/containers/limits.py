"""Which limits hold, as seen from inside a sandbox. Engines accept limits that they then ignore."""

import json
import re

from runpyd.sandbox.backend import SandboxError, SandboxProcess, cpu_quota
from runpyd.settings import MIB, Settings

_CGROUP = "/sys/fs/cgroup"
# Each limit's file under cgroups v2, then v1.
_LIMIT_FILES = {
    "memory": (f"{_CGROUP}/memory.max", f"{_CGROUP}/memory/memory.limit_in_bytes"),
    "pids": (f"{_CGROUP}/pids.max", f"{_CGROUP}/pids/pids.max"),
    "cpus": (f"{_CGROUP}/cpu.max", f"{_CGROUP}/cpu/cpu.cfs_quota_us"),
}
_STATUS = "/proc/self/status"
_LONGEST_REPORT = 2**16

PROBE_ARGUMENTS = (
    "-I",
    "-S",
    "-c",
    "import json, os, sys; "
    "files = {path: open(path).read() for path in sys.argv[1:] if os.access(path, os.R_OK)}; "
    "print(json.dumps([sys.version_info[:2], files]))",
    _STATUS,
    *(path for paths in _LIMIT_FILES.values() for path in paths),
)
UNKNOWN_LIMITS: dict[str, str | None] = dict.fromkeys((*_LIMIT_FILES, "network", "filesystem", "privileges"))


async def observe_limits(probe: SandboxProcess, settings: Settings) -> dict[str, str | None]:
    """Read the report of a sandbox that was launched with PROBE_ARGUMENTS."""
    files = await _read_report(probe, settings.image)

    def holds(limit: str, wanted: int) -> bool:
        found = (re.match(r"[0-9]+", files.get(path, "")) for path in _LIMIT_FILES[limit])
        return any(number and int(number[0]) <= wanted for number in found)

    cpus_hold = settings.cpus and holds("cpus", cpu_quota(settings.cpus))
    seccomp = "seccomp filter" if re.search(r"Seccomp:\s*2", files.get(_STATUS, "")) else "no seccomp filter"
    return {
        "memory": f"cgroup, {settings.memory // MIB} MiB" if holds("memory", settings.memory) else None,
        "pids": f"cgroup, {settings.pids} processes" if holds("pids", settings.pids) else None,
        "cpus": f"cgroup, {settings.cpus:g} CPUs" if cpus_hold else None,
        "network": "network namespace with loopback only",
        "filesystem": "read-only root, size-limited /tmp and /workspace",
        "privileges": f"user {settings.container_user}, no capabilities, no-new-privileges, {seccomp}",
    }


async def _read_report(probe: SandboxProcess, image: str) -> dict[str, str]:
    remedy = "Set RUNPYD_IMAGE to an image with Python 3.11 or newer, such as python:3.14-slim."
    report = b""
    while len(report) < _LONGEST_REPORT and not report.endswith(b"\n") and (chunk := await probe.read()):
        report += chunk
    try:
        (major, minor), files = json.loads(report)
    except (ValueError, TypeError):
        complaint = probe.stderr_tail().strip()[-500:] or "it printed nothing"
        raise SandboxError(f"Python does not run in the image {image}: {complaint}. {remedy}") from None
    if (major, minor) < (3, 11):
        raise SandboxError(f"The image {image} has Python {major}.{minor}. {remedy}")
    return dict(files)
