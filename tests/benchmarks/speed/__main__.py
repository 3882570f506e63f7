"""`python -m tests.benchmarks.speed`: runpyd's speed and memory. Linux only; Docker needs root."""

import argparse
import contextlib
import os
import platform
import tempfile
from pathlib import Path

from tests.benchmarks.speed import comparison, growth, load
from tests.benchmarks.speed.contenders import FASTMCP_VERSION, FastMcp, Runpyd, upstream
from tests.support.daemon import daemons
from tests.support.engines import private_engine

PARTS = {"burdens": load.burdens, "crowd": load.crowd, "rest": load.rest, "growth": growth.growth}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts, backends = ["comparison", *PARTS], ["bubblewrap", "docker"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--backends", nargs="+", choices=[*backends, "podman"], default=backends)
    parser.add_argument("--effort", type=float, default=1, help="a factor on the numbers of samples")
    parser.add_argument("--server", choices=["bare", "sdk"], default="bare", help="the kind of upstream")
    arguments = parser.parse_args()
    server = upstream(kind=arguments.server)

    def effort(count):
        return max(2, round(count * arguments.effort))

    print(
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.2f}, Python {platform.python_version()}, "
        f"FastMCP {FASTMCP_VERSION}"
    )
    with contextlib.ExitStack() as stack:
        engines = {
            name: None if name == "bubblewrap" else stack.enter_context(private_engine(name))
            for name in arguments.backends
        }
        for part in arguments.parts:
            with daemons() as new_daemon, tempfile.TemporaryDirectory() as folder:
                ours = [Runpyd(name, server, new_daemon, engine) for name, engine in engines.items()]
                if part == "comparison":
                    rivals = [FastMcp(mode, server, Path(folder)) for mode in ("config", "connected")]
                    comparison.compare(ours, rivals, server, effort)
                else:
                    PARTS[part](ours, effort)


main()
