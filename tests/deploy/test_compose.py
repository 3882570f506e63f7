"""`docker-compose up`, on an engine with a network of its own and with base images made here."""

import json
import os
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

from tests.support.engines import IMAGE, require_program, root_filesystem, wait_until
from tests.support.installation import CHECKOUT, TOOLS, copy_checkout, run, scratch_env

CLIENT = """
import asyncio, json, sys, httpx2, mcp
from mcp.client.streamable_http import streamable_http_client

async def main(url, token, code):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120) as http:
        async with mcp.Client(streamable_http_client(url, http_client=http)) as client:
            print(json.dumps((await client.call_tool("run_python", {"code": code})).structured_content))

asyncio.run(main(*sys.argv[1:]))
"""


def python_image(folder, env):
    """The tests' Debian, with the wheels that the build would otherwise fetch."""
    wheels = ["--dest", folder / "wheels", "--python-version", "3.11", "--only-binary", ":all:"]
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    pip = [sys.executable, "-m", "pip", "download", "--cache-dir", CHECKOUT / ".cache/pip"]
    run(*pip, *wheels, "--constraint", CHECKOUT / "deploy/constraints.txt", *wanted, env=env)
    (folder / "uv.toml").write_text('no-index = true\nfind-links = ["/wheels"]\n')
    with tarfile.open(shutil.copy(root_filesystem(), folder / "python.tar"), "a") as archive:
        archive.add(folder / "wheels", "wheels")
        archive.add(folder / "uv.toml", "etc/uv/uv.toml")
    return folder / "python.tar"


def node_image(folder):
    """The tests' Node with the libraries that it brings along, laid out as in the official image."""
    node = Path(os.path.realpath(CHECKOUT / "tests/tools/node_modules/.bin/node"))
    assert node.exists(), "Run tests/tools/install."
    with tarfile.open(folder / "node.tar", "w") as archive:
        archive.add(node, "usr/local/bin/node")
        for library in node.parents[1].glob("lib/*.so*") if node.is_relative_to(CHECKOUT) else ():
            archive.add(library, f"usr/local/lib/{library.name}")
    return folder / "node.tar"


def uv_image(folder):
    with tarfile.open(folder / "uv.tar", "w") as archive:
        for program in ("uv", "uvx"):
            archive.add(TOOLS / program, program)
    return folder / "uv.tar"


@pytest.mark.timeout(500)
def test_compose_up_serves_run_python_from_sibling_containers(own_engine, tmp_path):
    program = require_program("docker-compose", "compose")
    engine = own_engine("docker", own_network=True)
    env = scratch_env(tmp_path / "home", **engine.env, ENGINE_SOCKET=str(engine.socket), RUNPYD_PORT="18765")
    env |= {"DOCKER_BUILDKIT": "0", "COMPOSE_DOCKER_CLI_BUILD": "0"}
    run(*engine.in_its_network, require_program("ip", "compose"), "link", "set", "lo", "up", env=env)
    bases = {"python": python_image(tmp_path, env), "node": node_image(tmp_path), "uv": uv_image(tmp_path)}
    for name, files in bases.items():
        engine.import_image(f"localhost/{name}:latest", files=files)
        env[f"{name.upper()}_IMAGE"] = f"localhost/{name}:latest"
        files.unlink()
    source = copy_checkout(tmp_path / "source")

    def compose(*words):
        return run(program, *words, env=env, cwd=source).stdout.strip()

    def inside(*command):
        return compose("exec", "-T", "runpyd", *command)

    def up():
        compose("up", "--detach")
        details = f"/containers/{compose('ps', '--quiet')}/json"
        wait_until(
            lambda: engine.api("GET", details).json()["State"]["Health"]["Status"] != "starting", "it is up"
        )
        assert engine.api("GET", details).json()["State"]["Health"]["Status"] == "healthy", compose("logs")
        return engine.api("GET", details).json()

    def run_python(code):
        client = [*engine.in_its_network, sys.executable, "-c", CLIENT, "http://127.0.0.1:18765/mcp"]
        return json.loads(run(*client, token, code, env=env).stdout)

    daemon = up()
    assert daemon["NetworkSettings"]["Ports"] == {"8765/tcp": [{"HostIp": "127.0.0.1", "HostPort": "18765"}]}
    assert inside("sh", "-c", "node -p 1+1 && uvx --version").startswith("2\nuvx ")
    token = inside("runpyd", "token")
    answer = run_python(
        "import os\nsave_memory('kept', 42)\nprint(os.getuid(), os.path.exists('/run/engine.sock'))"
    )
    assert answer["stdout"] == ["65534 False"], answer
    image = engine.api("GET", f"/images/{IMAGE}/json").json()["Id"]
    assert {each["ImageID"] for each in engine.containers() if each["Id"] != daemon["Id"]} == {image}

    compose("down")
    assert engine.containers() == []
    up()
    assert run_python("print(load_memory('kept'))")["stdout"] == ["42"]
