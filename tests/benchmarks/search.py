"""Measures tool search as code in the sandbox meets it: `python -m tests.benchmarks.search DATA`.

DATA is a folder with `tools.json`, `{"servers": {NAME: {"description", "tools"}}}`, and any number of
`*.jsonl` files, whose lines are `{"query", "relevant": ["SERVER/TOOL"], "kind"}`. `kind` is optional.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from tests.support.daemon import Daemon, python_server

SEARCH = """
import time
found = []
for query in {queries!r}:
    began = time.perf_counter()
    hits = await runtime.search_tool_docs(query)
    took = time.perf_counter() - began
    found.append([took * 1000, len(str(hits)), [hit["server"] + "/" + hit["tool"] for hit in hits]])
print(json.dumps(found))
"""
# What the hub's client needs to get through a proxy.
PASSED_ON = ("HF_", "SSL_CERT_", "HTTPS_PROXY", "https_proxy")


def configure(daemon, servers, copies):
    entries = {}
    for name, server in servers.items():
        for copy in range(copies):
            unique = f"{name}-{copy}" if copy else name
            path = daemon.folder / f"{len(entries)}.json"
            path.write_text(json.dumps(server["tools"]))
            entries[unique] = python_server("listed", path) | {"description": server["description"]}
    daemon.configure(**entries)
    return list(entries)


def report(label, cases, copies):
    def rate(depth):
        hits = [not set(case["relevant"]).isdisjoint(case["hits"][:depth]) for case in cases]
        return f"{100 * statistics.mean(hits):.1f}%"

    times = sorted(case["ms"] for case in cases)
    sizes = [case["size"] for case in cases]
    # Copies compete with their originals, so only the plain catalog says anything about quality.
    quality = f"hit@1 {rate(1)}, hit@5 {rate(5)}; " if copies == 1 else ""
    print(
        f"  {label} ({len(cases)}): {quality}median {statistics.median(times):.1f} ms, "
        f"p95 {times[len(times) * 95 // 100]:.1f} ms; printed: median {statistics.median(sizes):.0f}, "
        f"longest {max(sizes)} characters"
    )


def measure(daemon, data, copies):
    shim, process = daemon.shim(), psutil.Process(daemon.pid)
    shim.ok("await runtime.search_tool_docs('load the catalog')")
    for path in sorted(data.glob("*.jsonl")):
        cases = [json.loads(line) for line in path.read_text().splitlines()]
        before = sum(process.cpu_times()[:2])
        found = json.loads(shim.ok(SEARCH.format(queries=[case["query"] for case in cases]), timeout=120))
        cpu = (sum(process.cpu_times()[:2]) - before) * 1000 / len(cases)
        kinds = defaultdict(list)
        for case, (ms, size, hits) in zip(cases, found, strict=True):
            case.update(ms=ms, size=size, hits=hits)
            kinds[case.get("kind")].append(case)
        report(path.name, cases, copies)
        for kind in filter(None, kinds if copies == 1 else ()):
            report(f"  {kind}", kinds[kind], copies)
        print(f"    the daemon's CPU time: {cpu:.1f} ms a query")
    print(f"  the daemon's memory: {process.memory_info().rss / 2**20:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--copies", type=int, default=1, help="configure each server this many times")
    arguments = parser.parse_args()
    servers = json.loads((arguments.data / "tools.json").read_text())["servers"]
    env = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
    with tempfile.TemporaryDirectory(prefix="runpyd-search-") as folder:
        daemon = Daemon(Path(folder).resolve(), RUNPYD_MAX_OUTPUT=1_000_000, **env)
        names = configure(daemon, servers, arguments.copies)
        for settings in ('embedding_model = "off"', ""):
            daemon.write_settings(settings)
            try:
                began, tools = time.monotonic(), 0
                for start in range(0, len(names), 70):  # The tests' commands have a time limit.
                    done = daemon.json("servers", "refresh", *names[start : start + 70])
                    tools += sum(row["tools"] for row in done["servers"])
                print(
                    f"{done['search']}: {tools} tools, indexed in {time.monotonic() - began:.0f} s. {done['reason']}"
                )
                measure(daemon, arguments.data, arguments.copies)
            finally:
                daemon.close()


if __name__ == "__main__":
    main()
