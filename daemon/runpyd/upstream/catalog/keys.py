"""How the catalog names a server: by digest, because arguments, variables, URLs and headers hold secrets."""

import functools
import hashlib
import json
from typing import NamedTuple

from runpyd.upstream.spec import BuiltInSpec, RemoteSpec, ServerEntry, StdioSpec


class Keys(NamedTuple):
    # Shapes belong to the server, whatever an editor calls it.
    server: str
    # The name is searched too, so each name has its own listing.
    listing: str


def keys_of(entry: ServerEntry) -> Keys:
    assert entry.spec
    return _keys(entry.spec, entry.name)


@functools.lru_cache(maxsize=4096)
def _keys(spec: StdioSpec | RemoteSpec | BuiltInSpec, name: str) -> Keys:
    if isinstance(spec, StdioSpec):
        server = digest(spec.executable, spec.args, str(spec.cwd), spec.env)
    elif isinstance(spec, RemoteSpec):
        server = digest(spec.url, spec.headers)
    else:
        server = digest("built-in")
    return Keys(server, digest(server, name))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
