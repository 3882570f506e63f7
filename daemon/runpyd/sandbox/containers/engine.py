"""The connection to one engine, over a Unix socket, TCP, TLS or ssh."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import AsyncIterator, Mapping
from urllib.parse import SplitResult, unquote, urlsplit

import aiohttp
from aiodocker import Docker, DockerError

from runpyd.sandbox.backend import SandboxError
from runpyd.sandbox.containers.endpoints import Endpoint
from runpyd.sandbox.containers.socket_program import SocketProgram
from runpyd.state import StateDir

_GREETING_SECONDS = 15
_UNREACHABLE = 900  # aiodocker's status for a failed connection.
# Besides its own errors, aiodocker lets through those of aiohttp and those of a reply it did not expect.
_SURPRISES = (ValueError, LookupError, TypeError, AttributeError, AssertionError)
ENGINE_ERRORS = (DockerError, aiohttp.ClientError, OSError, *_SURPRISES)


class Engine:
    """It outlives the engine's restarts: `greet` finds out whether one is there now."""

    def __init__(self, endpoint: Endpoint, state: StateDir, env: Mapping[str, str]) -> None:
        self.endpoint = endpoint
        self.kind = "docker"
        self._tunnel: SocketProgram | None = None
        address = _parse(endpoint.url)
        # Each sandbox holds a connection for life, so there is no limit.
        connector: aiohttp.BaseConnector
        if address.scheme in ("unix", "ssh"):
            path = endpoint.url.removeprefix("unix://")
            if address.scheme == "ssh":
                self._tunnel = _ssh_tunnel(endpoint, address, state, env)
                path = os.fspath(self._tunnel.path)
            # A new local connection costs nothing, and cannot be one to an engine that has since died.
            base, connector = "http://localhost", aiohttp.UnixConnector(path, limit=0, force_close=True)
        else:
            tls = endpoint.tls_context()
            scheme, usual_port = ("https", 2376) if tls or address.scheme == "https" else ("http", 2375)
            base = f"{scheme}://{address.netloc}" + ("" if address.port else f":{usual_port}")
            connector = aiohttp.TCPConnector(ssl=tls or True, limit=0)
        self.api = Docker(base, connector=connector)

    @property
    def title(self) -> str:
        return self.kind.capitalize()

    async def greet(self) -> None:
        """Learn which engine answers. The SandboxError says, in a clause, why none does."""
        if self._tunnel:
            await self._tunnel.start()
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                version = await self.api.version()
            is_podman = any("podman" in part["Name"].lower() for part in version.get("Components", ()))
        except ENGINE_ERRORS as error:
            raise SandboxError(explain(error)) from None
        self.kind = "podman" if is_podman else "docker"

    @contextlib.asynccontextmanager
    async def attempt(self, action: str, remedy: str, seconds: float | None = 60) -> AsyncIterator[None]:
        """Bound the requests made inside, and translate their failures."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except ENGINE_ERRORS as error:
            if not isinstance(error, DockerError) or error.status == _UNREACHABLE:
                remedy = f"Check that it is running at {self.endpoint.url}."
            raise SandboxError(f"{self.title} could not {action}: {explain(error)}. {remedy}") from None

    async def close(self) -> None:
        await self.api.close()
        await self.api.connector.close()
        if self._tunnel:
            await self._tunnel.stop()


def explain(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, DockerError) and error.status != _UNREACHABLE:
        return " ".join(error.message.split())[:600].rstrip(".")
    cause = error.__context__ if isinstance(error, DockerError) else error
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({cause.certificate_error}); check DOCKER_CERT_PATH"
    if isinstance(cause, aiohttp.ClientConnectorError):
        if isinstance(cause.os_error, PermissionError):
            return "permission denied (join the group that owns the socket, or run a rootless engine)"
        return str(cause.os_error.strerror or cause.os_error)
    if isinstance(cause, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError | OSError):
        return "the connection was lost"
    return "the reply is not that of a container engine"


def _parse(url: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        address = urlsplit(url)
        if url.startswith("unix://") and address.path:
            return address
        if address.scheme in ("tcp", "http", "https", "ssh") and address.hostname and address.port != 0:
            return address
    raise SandboxError("the address must be unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST[:PORT][/SOCKET]")


def _ssh_tunnel(
    endpoint: Endpoint, address: SplitResult, state: StateDir, env: Mapping[str, str]
) -> SocketProgram:
    """The user's own ssh forwards the socket, so that their keys, agent, known hosts and config all apply."""
    path = state.socket(f"ssh{hashlib.sha256(endpoint.url.encode()).hexdigest()[:3]}")
    options = ("BatchMode=yes", "ExitOnForwardFailure=yes", "ControlPath=none", "ServerAliveInterval=15")
    command = ["ssh", "-N", *(f"-o{option}" for option in options)]
    command += ["-L", f"{path}:{address.path.rstrip('/') or '/var/run/docker.sock'}"]
    for flag, value in (
        ("-l", unquote(address.username or "")),
        ("-p", address.port),
        ("-i", endpoint.ssh_key),
    ):
        if value:
            command += [flag, str(value)]
    return SocketProgram([*command, "--", str(address.hostname)], path, env)
