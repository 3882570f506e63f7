"""The sign-in to one remote server: its tokens on each request, logging in, and logging out."""

import contextlib
import dataclasses
from collections.abc import Iterator
from urllib.parse import urlsplit

from mcp.client.oauth import (
    AuthContext,
    AuthorizationRequest,
    AuthorizationRequiredError,
    Challenge,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    ServerSettingsLookup,
    UserAuth,
)

from runpyd.upstream.errors import UpstreamError
from runpyd.upstream.oauth.store import TokenStore
from runpyd.upstream.oauth.wording import why_login_failed
from runpyd.upstream.spec import RemoteSpec

# The SDK can tell users and their browsers apart. A daemon has one user, whom its socket has vouched for.
_USER = "owner"
_LOGINS_KEPT = 8


def why_no_oauth(spec: RemoteSpec) -> str | None:
    if spec.oauth is None:
        return "has OAuth switched off in its config"
    if any(name.lower() == "authorization" for name, _ in spec.headers):
        return "has an Authorization header of its own in its config"
    if "@" in urlsplit(spec.url).netloc:
        return "has a user name in its URL"
    return None


class SignIn:
    """Specs with the same URL and client id share their tokens, through the store."""

    def __init__(self, spec: RemoteSpec, store: TokenStore) -> None:
        self._url, self._options, self._store = spec.url, dict(spec.oauth or ()), store
        self._challenge: Challenge | None = None
        self._logins: dict[str, UserAuth] = {}
        with _worded():
            self._unconfigured = self._new_auth(None)
            # It has no handler, so it raises where a person is needed, and never opens a browser.
            self.auth = self._new_auth(self._settings_for_requests)

    @property
    def callback_port(self) -> int:
        """0 leaves the choice to the system."""
        port = self._options.get("callback_port", "0")
        if not (port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
            raise UpstreamError(f"has the OAuth callback port {port!r:.40}. Make it a number up to 65535.")
        return int(port)

    def note_rejection(self, error: OAuthError) -> None:
        """The next login asks for what the server demanded here."""
        if isinstance(error, AuthorizationRequiredError) and error.challenge:
            self._challenge = error.challenge

    async def start_login(self, port: int) -> AuthorizationRequest:
        with _worded():
            settings = await self._settings_for_login(port)

            async def fixed(_: AuthContext) -> ServerSettings:
                return settings

            auth = self._new_auth(fixed)
            request = await auth.start_authorization(self._challenge, session_id=_USER)
        self._logins = dict([*self._logins.items(), (request.state, auth)][-_LOGINS_KEPT:])
        return request

    async def finish_login(self, state: str, callback_url: str) -> None:
        if not (auth := self._logins.pop(state, None)):
            raise UpstreamError(
                "was not signed in to: its config or the daemon changed meanwhile. Try again."
            )
        with _worded():
            await auth.finish_authorization(callback_url, session_id=_USER)
        self._challenge = None

    async def log_out(self) -> tuple[bool, bool]:
        """Whether there were tokens, and whether the authorization server has revoked them."""
        self._challenge = None
        with _worded():
            had_tokens = await self._unconfigured.get_tokens() is not None
            return had_tokens, await self.auth.delete_tokens()

    def _new_auth(self, settings: ServerSettingsLookup | None) -> UserAuth:
        app = OAuthApp("runpyd", store=self._store, server_settings=settings)
        return app.auth(self._url, user_id=_USER, account=self._options.get("client_id") or None)

    async def _settings_for_requests(self, _: AuthContext) -> ServerSettings:
        return ServerSettings(client=await self._known_client())

    async def _settings_for_login(self, port: int) -> ServerSettings:
        scopes = self._options.get("scope", "").split() or None
        client = await self._known_client()
        settings = ServerSettings(
            scopes=scopes, redirect_uri=f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
        )
        if not (self._options.get("client_id") or urlsplit(self._url).query):
            return settings
        found = await self._unconfigured.discover()
        issuer = found.authorization_server.issuer
        if urlsplit(issuer).netloc == urlsplit(self._url).netloc:
            # For a server without metadata the SDK would put its whole URL, secrets too, in the link.
            settings = dataclasses.replace(settings, resource=found.resource.partition("?")[0])
        if client := client or self._client_at(issuer):
            # The redirect URI that editors use, so that a client registered for one of them works here.
            redirect_uri = f"http://localhost:{port}/callback"
            return dataclasses.replace(
                settings, client=client, redirect_uri=redirect_uri, allow_fixed_redirect_uri=True
            )
        return settings

    async def _known_client(self) -> RegisteredClient | None:
        """A configured client stays with the issuer of its last login: its secret goes to no other."""
        if self._options.get("client_id") and (tokens := await self._unconfigured.get_tokens()):
            return self._client_at(tokens.authorization_server.issuer)
        return None

    def _client_at(self, issuer: str) -> RegisteredClient | None:
        if not (client_id := self._options.get("client_id")):
            return None
        secret = self._options.get("client_secret") or None
        return RegisteredClient(issuer=issuer, client_id=client_id, client_secret=secret)


@contextlib.contextmanager
def _worded() -> Iterator[None]:
    try:
        yield
    except OAuthError as error:
        raise UpstreamError(why_login_failed(error)) from None
    except ValueError:  # Its text may quote the client's secret.
        raise UpstreamError("has OAuth settings that are not valid. Check its client id and scope.") from None
