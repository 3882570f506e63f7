"""What to tell a person about a sign-in. Like a connection's errors, these read on from the server's name."""

import shlex
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
)

from runpyd.caller import Caller
from runpyd.upstream.spec import ServerEntry


def login_command(entry: ServerEntry, caller: Caller) -> str:
    """A command that finds this server from any terminal."""
    words = ["runpyd", "login"]
    if project := entry.root or (caller.project if entry.scope == "project" else None):
        words += ["--project", str(project)]
    words += ["--", entry.name] if entry.name.startswith("-") else [entry.name]
    extra = caller.env.get("MCP_SERVERS_CONFIG")
    if extra and Path(entry.source).is_relative_to(extra):
        return f"MCP_SERVERS_CONFIG={shlex.quote(extra)} {shlex.join(words)}"
    return shlex.join(words)


def why_call_failed(error: OAuthError, command: str) -> str:
    if isinstance(error, OAuthUnavailableError):
        return f"could not renew its sign-in for now. {_cause(error)} Try again later."
    if not isinstance(error, AuthorizationRequiredError):
        need = f"needs a new sign-in. {_cause(error)}"
    elif error.reason == "insufficient_scope":
        need = "needs a sign-in with more permissions."
    elif error.reason == "no_tokens":
        need = "needs a sign-in."
    else:
        need = "needs a new sign-in: the last one has expired or was revoked."
    return f"{need} Run `{command}` in a terminal, then call again."


def why_login_failed(error: OAuthError) -> str:
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"accepts only clients that are registered at {error.issuer!r}. Register one with the redirect "
            'URI http://localhost:PORT/callback, and add "oauth": {"clientId": ..., "callbackPort": PORT} '
            "to the server's entry."
        )
    if error.reason == "issuer_not_listed":
        return (
            "now names another authorization server than the one that its client is known at. "
            "If you expect that, run `runpyd logout` for it first."
        )
    if error.reason == "access_denied":
        return "was not signed in to: access was denied in the browser."
    said = f" It said: {error.description[:300]!r}" if error.description else ""
    return f"was not signed in to. {_cause(error)}{said}"


def _cause(error: OAuthError) -> str:
    if error.reason == "store_failed":
        return f"Its file in the state directory cannot be used ({error.__cause__})."
    if error.reason == "insecure_server_url":
        return "Tokens travel only over HTTPS, or to this machine: give it an https:// URL."
    # The SDK's advice on its own settings is for programmers.
    return ". ".join(part for part in str(error).split(". ") if "ServerSettings" not in part) + "."
