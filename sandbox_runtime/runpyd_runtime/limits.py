"""Confirms the memory and process limits from inside, and falls back on resource limits where none holds."""

import contextlib
import os
import resource
from collections.abc import Mapping
from typing import Any

_CGROUP_FILES = {
    "memory": ("memory.max", "memory/memory.limit_in_bytes"),
    "pids": ("pids.max", "pids/pids.max"),
}
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def apply_limits(wanted: Mapping[str, Any]) -> list[str]:
    """Returns the limits that fell back. `wanted["enforced"]` lists those that the backend vouches for."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    fallbacks = [name for name in _CGROUP_FILES if not _held_by_cgroup(name, wanted)]
    if "memory" in fallbacks:
        _lower(resource.RLIMIT_DATA, wanted["memory"])
    if "pids" in fallbacks:
        _lower(resource.RLIMIT_NPROC, wanted["pids"])
    # BLAS starts a thread per core, each with large buffers, which a limit of either kind cannot afford.
    threads = 1 if "memory" in fallbacks else min(4, os.cpu_count() or 1)
    for variable in _BLAS_THREAD_VARIABLES:
        os.environ.setdefault(variable, str(threads))
    return fallbacks


def prefer_for_oom_kill(score: int) -> None:
    """When memory runs out, the process with the highest score dies first."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write(str(score))


def _held_by_cgroup(name: str, wanted: Mapping[str, Any]) -> bool:
    # Some engines accept a limit and ignore it, so what the cgroup shows beats what the backend says.
    for file in _CGROUP_FILES[name]:
        with contextlib.suppress(OSError), open(f"/sys/fs/cgroup/{file}") as shown:
            value = shown.read().strip()
            return value.isdigit() and int(value) <= wanted[name]
    return name in wanted["enforced"]


def _lower(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))
