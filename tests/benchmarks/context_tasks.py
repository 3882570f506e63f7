"""Tasks on the official servers, each scripted twice: as direct tool calls, and as cells for run_python."""

import email
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.daemon import ROOT, npm_server

COMMITS = 30


@dataclass(frozen=True)
class Task:
    title: str
    # Each search, and the tool that it must find for the cells to be written.
    searches: dict[str, str]
    # Takes `call(server, tool, **arguments) -> text`. What it computes, a model would do in its head.
    direct: Callable
    # The last one prints the answer as JSON. Those before it look at a format that no signature gives.
    cells: list[str]

    @property
    def servers(self):
        return sorted({tool.partition("/")[0] for tool in self.searches.values()})


def prepare(folder):
    """Real material: the standard library's email package, and this repository's history."""
    shutil.copytree(Path(email.__file__).parent, folder / "email", ignore=shutil.ignore_patterns("*.pyc"))
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "repo"], check=True)


def servers(folder, graph):
    return {
        "filesystem": npm_server("filesystem", folder),
        "memory": npm_server("memory", MEMORY_FILE_PATH=str(graph)),
        "git": {"command": sys.executable, "args": ["-m", "mcp_server_git", "-r", str(folder / "repo")]},
        "time": {"command": sys.executable, "args": ["-m", "mcp_server_time"]},
    }


def count_marks(folder):
    root = str(folder / "email")

    def direct(call):
        paths = call("filesystem", "search_files", path=root, pattern="**/*.py").splitlines()
        text = call("filesystem", "read_multiple_files", paths=paths)
        parts = re.split(rf"^{re.escape(root)}/(\S+):\n", text, flags=re.MULTILINE)[1:]
        return {
            name: body.count("XXX")
            for name, body in zip(parts[::2], parts[1::2], strict=True)
            if "XXX" in body
        }

    cell = f"""\
root = {root!r}
paths = (await mcp_filesystem.search_files(path=root, pattern="**/*.py")).splitlines()
texts = await asyncio.gather(*(mcp_filesystem.read_text_file(path=path) for path in paths))
print(json.dumps({{p.removeprefix(root + "/"): t.count("XXX") for p, t in zip(paths, texts) if "XXX" in t}}))"""
    searches = {"search files": "filesystem/search_files", "read a text file": "filesystem/read_text_file"}
    return Task("Count the XXX marks in each file of a package", searches, direct, [cell])


def copy_commits(folder):
    repo, pattern = str(folder / "repo"), r"(?ms)^Commit: (\w{7}).*?^Message: ([^\n]*)"

    def direct(call):
        log = call("git", "git_log", repo_path=repo, max_count=COMMITS)
        entities = [
            {"name": name, "entityType": "commit", "observations": [subject]}
            for name, subject in re.findall(pattern, log)
        ]
        return call("memory", "create_entities", entities=entities).count('"entityType"')

    look = f"print(await mcp_git.git_log(repo_path={repo!r}, max_count=1))"
    cell = f"""\
import re
log = await mcp_git.git_log(repo_path={repo!r}, max_count={COMMITS})
made = await mcp_memory.create_entities(entities=[
    {{"name": name, "entityType": "commit", "observations": [subject]}}
    for name, subject in re.findall(r"{pattern}", log)])
print(len(made.entities))"""
    searches = {"git commit log": "git/git_log", "create entities": "memory/create_entities"}
    return Task(f"Copy {COMMITS} commit subjects into the knowledge graph", searches, direct, [look, cell])


def convert_time(_):
    arguments = {"source_timezone": "Asia/Kolkata", "time": "09:00", "target_timezone": "Asia/Tokyo"}

    def direct(call):
        return json.loads(call("time", "convert_time", **arguments))

    cell = f"print(json.dumps(await mcp_time.convert_time({arguments})))"
    return Task("Convert one time between zones", {"convert time": "time/convert_time"}, direct, [cell])


TASKS = [count_marks, copy_commits, convert_time]
