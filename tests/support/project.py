"""A trusted project whose toolbox may write, on one daemon that the tests share. A pytest plugin."""

import shutil

import pytest

from tests.support.daemon import daemons

ALLOW_WRITES = '[policy]\nallow = ["project/*"]'


class Project:
    def __init__(self, daemon, shim):
        self.daemon, self.shim, self.root = daemon, shim, daemon.project

    def put(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(target)

    def call(self, tool, **arguments):
        return self.shim.value(f"print(ascii(await mcp_project.{tool}(**{arguments!a})))")

    def refusal(self, tool, **arguments):
        return self.shim.fails(f"await mcp_project.{tool}(**{arguments!a})")


@pytest.fixture(scope="session")
def toolbox_daemon():
    with daemons() as make:
        daemon = make().start()
        yield daemon, daemon.shim("--session", "toolbox")


@pytest.fixture
def project(toolbox_daemon):
    """It starts empty."""
    daemon, shim = toolbox_daemon
    shutil.rmtree(daemon.project)
    daemon.project.mkdir()
    daemon.write_settings(ALLOW_WRITES)
    daemon.ask("trust.grant", digest=daemon.ask("trust.review")["digest"])
    yield Project(daemon, shim)
    (daemon.home / "MCPs/servers.json").unlink(missing_ok=True)
    for approval in daemon.ask("approvals.list"):
        daemon.ask("approvals.deny", id=approval["id"])
