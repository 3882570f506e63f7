"""An authorization server on the SDK's real routes. Its user agrees at once, unless `deny` is set."""

import collections
import secrets
import time

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.routes import create_auth_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl

SCOPES = ["read", "write", "admin"]


class Provider:
    def __init__(self, switches):
        self.switches = switches
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.counts = collections.Counter()
        self.issued = []

    def routes(self, issuer):
        return create_auth_routes(
            self,
            AnyHttpUrl(issuer),
            client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=SCOPES),
            revocation_options=RevocationOptions(enabled=True),
        )

    async def get_client(self, client_id):
        if (known := self.switches.get("client")) and known["client_id"] == client_id:
            return OAuthClientInformationFull(**known, scope=" ".join(SCOPES))
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.counts["registrations"] += 1
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        if self.switches.get("deny"):
            raise AuthorizeError("access_denied", "The user said no.")
        code = self._secret()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state", "scopes"}),
            scopes=params.scopes or [],
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client, code.scopes, self.switches.get("first_lifetime", 3600))

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.counts["refreshes"] += 1
        del self.refresh[token.token]  # Each works once, so a second refresh would end the sign-in.
        return self._issue(client, scopes, 3600)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        for tokens in (self.access, self.refresh):
            for key in [key for key, each in tokens.items() if each.client_id == token.client_id]:
                del tokens[key]

    def _issue(self, client, scopes, lifetime):
        access, refresh = self._secret(), self._secret()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=scopes)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=scopes)
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=lifetime, scope=" ".join(scopes)
        )

    def _secret(self):
        self.issued.append(secrets.token_hex(16))
        return self.issued[-1]
