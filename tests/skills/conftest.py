import pytest

from tests.support.daemon import Daemon, python_server


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    """Skills are global, so these tests keep them from the daemon that the others share."""
    daemon = Daemon(tmp_path_factory.mktemp("skills"), RUNPYD_POOL_SIZE=2)
    daemon.configure(demo=python_server("demo"))
    yield daemon
    daemon.close()


@pytest.fixture(scope="package")
def author(host):
    return host.shim()


@pytest.fixture(scope="package")
def user(host):
    """A live session that defines none of the skills."""
    shim = host.shim()
    shim.ok("1")
    return shim
