"""Which values in a server's config are secrets."""

import re
from collections.abc import Iterator, Mapping

from runpyd.redaction import SECRET_NAME
from runpyd.upstream.spec import RemoteSpec, StdioSpec

# One long word that is no path, address or list: under any name, it is more likely a key than a setting.
_OPAQUE = re.compile(r"(?![/~.$])(?!\w+://)[^\s,]{12,}")
_ASSIGNMENT = re.compile(r"-*([\w.-]+)\s*[=:]\s*(?!//)(.+)", re.DOTALL)
_KEY_LIKE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w=+%-]{20,}")
_URL = re.compile(r"\w+://(?:(?P<user>[^/\s]*)@)?[^/?#\s]*(?P<path>[^?#\s]*)\??(?P<query>[^#\s]*)")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent", "accept-language")


def secrets_of(spec: StdioSpec | RemoteSpec, env: Mapping[str, str]) -> Iterator[str]:
    """`env` is where the config's variables came from."""
    if isinstance(spec, StdioSpec):
        words = [*spec.args, *(value for _, value in (*spec.env, *spec.inherited))]
        for name, value in spec.env:
            if _is_secret_name(name) or _OPAQUE.fullmatch(value):
                yield from _with_parts(value)
        for before, argument in zip(("", *spec.args), spec.args, strict=False):
            if (
                before.startswith("-") and "=" not in before and _is_secret_name(before)
            ) or _KEY_LIKE.fullmatch(argument):
                yield from _with_parts(argument)
            if (pair := _ASSIGNMENT.fullmatch(argument)) and _is_secret_name(pair[1]):
                yield from _with_parts(pair[2])
    else:
        words = [spec.url]
        for name, value in spec.headers:
            if name.lower() not in _PLAIN_HEADERS:
                yield from _with_parts(value)
        yield from (value for name, value in spec.oauth or () if name == "client_secret")
    for word in words:
        yield from _in_urls(word)
    text = "\n".join(words)
    yield from (
        value
        for name, value in env.items()
        if value in text and _is_secret_name(name) and not _is_path(value)
    )


def _is_secret_name(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or re.search(r"(?i)(^|[_-])(auth|pass|pwd|dsn)$", name))


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/", "./")) and value.count("/") > 1


def _with_parts(value: str) -> Iterator[str]:
    """`Bearer abc` also turns up as `abc`, and a key of many lines as single lines."""
    if not _is_path(value):
        yield value
        yield value.rpartition(" ")[2]
        yield from (line for line in value.splitlines() if len(line) >= 16)


def _in_urls(text: str) -> Iterator[str]:
    for url in _URL.finditer(text):
        if url["user"]:
            yield url["user"].partition(":")[2] or (url["user"] if _OPAQUE.fullmatch(url["user"]) else "")
        yield from (segment for segment in url["path"].split("/") if _KEY_LIKE.fullmatch(segment))
        for name, _, value in (pair.partition("=") for pair in url["query"].split("&")):
            if _is_secret_name(name) or len(value) >= 8:
                yield value
