"""Measures what enters a model's context, with and without runpyd: `python -m tests.benchmarks.context DATA`.

DATA is a folder in the format that `python -m tests.benchmarks.search --help` gives.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from pathlib import Path

import huggingface_hub
import tokenizers

from tests.benchmarks import context_tasks
from tests.benchmarks.search import configure
from tests.support.daemon import daemons
from tests.support.shim import Shim

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Scale:
    def __init__(self, model):
        path = huggingface_hub.hf_hub_download(model, "tokenizer.json")
        tokenizer = tokenizers.Tokenizer.from_file(path)
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def weigh(self, texts):
        """Bytes and tokens."""
        return (
            sum(len(text.encode()) for text in texts),
            sum(len(self._tokenizer.encode(text, add_special_tokens=False).ids) for text in texts),
        )


class Transcript:
    """What a model would read and write on some connections."""

    def __init__(self, clients):
        self._clients = clients
        self.definitions, self.instructions, self.calls, self.results, self.structured = [], [], [], [], []
        for client in clients.values():
            self.instructions.append(client.greeting.get("instructions") or "")
            for tool in client.request("tools/list").response()["result"]["tools"]:
                self.definitions.append(
                    compact({key: tool.get(key) for key in ("name", "description", "inputSchema")})
                )

    def call(self, server, tool, /, **arguments):
        params = {"name": tool, "arguments": arguments}
        result = self._clients[server].request("tools/call", params).response()["result"]
        assert not result.get("isError"), result
        self.calls.append(compact(params))
        self.results.append("\n".join(block["text"] for block in result["content"]))
        self.structured.append(compact(result["structuredContent"]) if "structuredContent" in result else "")
        return self.results[-1]

    def run(self, code):
        return self.call("runpyd", "run_python", code=code)

    def search(self, query):
        return self.run(f"await runtime.search_tool_docs({query!r})")

    @property
    def preamble(self):
        return self.definitions + self.instructions

    @property
    def everything(self):
        return self.preamble + self.calls + self.results


@contextlib.contextmanager
def connected(daemon, entries):
    """A transcript of clients that launch these servers themselves."""
    with contextlib.ExitStack() as stack:
        clients = {}
        for name, entry in entries.items():
            env = daemon.env | entry.get("env", {})
            clients[name] = Shim([entry["command"], *entry["args"]], env, daemon.project)
            stack.callback(clients[name].kill)
            clients[name].greet()
        yield Transcript(clients)


def report(label, size, baseline=None):
    line = f"  {label:<46}{size[0]:>9,.0f} bytes{size[1]:>9,.0f} tokens"
    if baseline:
        line += "   saves {:.2%} and {:.2%}".format(*(1 - a / b for a, b in zip(size, baseline, strict=True)))
    print(line)


def measure_listing(daemon, data, scale):
    configure(daemon, json.loads((data / "tools.json").read_text())["servers"], copies=1)
    entries = json.loads((daemon.home / "MCPs/servers.json").read_text())["mcpServers"]
    with connected(daemon, entries) as direct:
        baseline = scale.weigh(direct.preamble)
    daemon.cli("servers", "refresh")
    ours = Transcript({"runpyd": daemon.shim()})
    print(f"{len(direct.definitions)} tools of {len(entries)} servers")
    report("listed directly", baseline)
    report("run_python", scale.weigh(ours.definitions))
    report("its instructions", scale.weigh(ours.instructions))
    report("both", scale.weigh(ours.preamble), baseline)
    for path in sorted(data.glob("*.jsonl")):
        once, twice = [], []
        for line in path.read_text().splitlines():
            ours.search(json.loads(line)["query"])
            texts = [*ours.preamble, ours.calls[-1], ours.results[-1]]
            once.append(scale.weigh(texts))
            twice.append(scale.weigh([*texts, ours.structured[-1]]))
        print(f"Both, and one search from {path.name} ({len(once)})")
        met = sum(tokens <= baseline[1] / 100 for _, tokens in once)
        print(f"  {met} of them save 99% of the tokens or more, as text")
        for label, sizes in (("text", once), ("text and structured content", twice)):
            for pick in (statistics.median, max):
                report(
                    f"{label}, {pick.__name__}", [pick(unit) for unit in zip(*sizes, strict=True)], baseline
                )


def measure_task(daemon, folder, task, scale):
    graphs = [daemon.home / name for name in ("direct.jsonl", "code.jsonl")]
    entries = context_tasks.servers(folder, graphs[0])
    with connected(daemon, {name: entries[name] for name in task.servers}) as direct:
        expected = task.direct(direct.call)
    daemon.configure(**context_tasks.servers(folder, graphs[1]))
    daemon.cli("servers", "refresh")
    ours = Transcript({"runpyd": daemon.shim()})
    for query, tool in task.searches.items():
        hits = ours.search(query)
        assert f"mcp_{tool.replace('/', '.')}(" in hits, hits
    searching = ours.calls + ours.results
    answer = json.loads([ours.run(cell) for cell in task.cells][-1])
    assert expected, "the direct calls found nothing"
    assert answer == expected, (answer, expected)
    written = [graph.read_text() if graph.exists() else None for graph in graphs]
    assert written[0] == written[1], "the two knowledge graphs differ"
    print(f"{task.title}: {compact(answer):.200}")
    for label, transcript in (("direct", direct), ("code", ours)):
        report(f"{label}: definitions", scale.weigh(transcript.preamble))
        report(f"{label}: {len(transcript.calls)} calls", scale.weigh(transcript.calls))
        report(f"{label}: results", scale.weigh(transcript.results))
    report("code: the searches' share of those", scale.weigh(searching))
    report("direct, in all", baseline := scale.weigh(direct.everything))
    report("code, in all", scale.weigh(ours.everything), baseline)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--tokenizer", default=TOKENIZER, help="a model on the hub (default: %(default)s)")
    arguments = parser.parse_args()
    scale = Scale(arguments.tokenizer)
    print(f"Tokens are those of {arguments.tokenizer}.")
    with daemons() as make, tempfile.TemporaryDirectory() as name:
        measure_listing(make(RUNPYD_EMBEDDING_MODEL="off"), arguments.data, scale)
        context_tasks.prepare(folder := Path(name).resolve())
        daemon = make(RUNPYD_EMBEDDING_MODEL="off")
        for task in context_tasks.TASKS:
            measure_task(daemon, folder, task(folder), scale)


if __name__ == "__main__":
    main()
