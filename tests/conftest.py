import pytest

pytest_plugins = ["tests.support.engines", "tests.support.daemon", "tests.support.project"]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
