import json
import os
import subprocess
import sys

import pytest

from tests.support.daemon import daemons, npm_server, python_server

ISSUES = {
    "name": "search_issues",
    "description": "Find the issues of a project in the bug tracker.",
    "inputSchema": {
        "type": "object",
        "properties": {"project": {"type": "string"}, "status": {"type": "string", "default": "open"}},
        "required": ["project"],
    },
    "outputSchema": {
        "type": "object",
        "properties": {
            "result": {
                "type": "array",
                "items": {
                    "type": "object",
                    "properties": {"id": {"type": "integer"}, "title": {"type": "string"}},
                    "required": ["id", "title"],
                },
            }
        },
        "required": ["result"],
    },
}


@pytest.fixture(scope="session")
def reader():
    """The daemon of someone who follows the manual: a project under git, and the servers that the pages name."""
    with daemons() as make:
        daemon = make(
            RUNPYD_EMBEDDING_MODEL="off",
            RUNPYD_POOL_SIZE=2,
            PATH=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        )
        (daemon.project / "app.py").write_text("# TODO: parse flags\n# TODO: exit cleanly\n")
        (daemon.project / "done.py").write_text("import os\n")
        (daemon.folder / "tracker.json").write_text(json.dumps([ISSUES]))
        identity = "-c user.name=Test -c user.email=test@example.invalid"
        script = f"git init && git add . && git {identity} commit -m 'Add the app'"
        subprocess.run(
            script, shell=True, cwd=daemon.project, env=daemon.env, check=True, capture_output=True
        )
        daemon.configure(
            filesystem=npm_server("filesystem", daemon.project),
            demo=npm_server("everything"),
            git={"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", "."]},
            docs=python_server("library"),
            tracker=python_server("listed", daemon.folder / "tracker.json"),
        )
        yield daemon


@pytest.fixture
def editor(reader):
    shim = reader.shim()
    yield shim
    shim.kill()


@pytest.fixture
def terminal(reader):
    """`terminal(script)`: what it prints in the reader's project. Every line must succeed."""

    def run(script):
        done = subprocess.run(
            ["sh", "-ec", script.replace(".venv/bin/", "")],
            cwd=reader.project,
            env=reader.env,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
