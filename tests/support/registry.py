"""An image registry on loopback, just large enough to pull from."""

import contextlib
import functools
import hashlib
import io
import json
import os
import platform
import shutil
import tarfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tests.support.engines import root_filesystem

_OCI = "application/vnd.oci.image"


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.content: dict[str, bytes | Path] = {}
        self.serving_layers = threading.Event()
        self.serving_layers.set()

    def publish(self, name: str, *, with_python: bool = True, **config: Any) -> str:
        """Add an image, with a layer that no engine has seen, and return its full name."""
        contents = [root_filesystem(), _fresh_layer()] if with_python else [_fresh_layer()]
        layers = [self._add_blob(name, "layer.v1.tar", content) for content in contents]
        description = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": ["PATH=/usr/bin:/bin"], **config},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._add_blob(name, "config.v1+json", json.dumps(description).encode()),
            "layers": layers,
        }
        encoded = json.dumps(manifest).encode()
        for reference in ("latest", _digest(encoded)):
            self.content[f"/v2/{name}/manifests/{reference}"] = encoded
        return f"127.0.0.1:{self.server_port}/{name}"

    def _add_blob(self, name: str, kind: str, content: bytes | Path) -> dict[str, Any]:
        self.content[f"/v2/{name}/blobs/{_digest(content)}"] = content
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(content), "size": _size(content)}

    def handle_error(self, *_: object) -> None:
        """Engines hang up on purpose: they try TLS first, and pulls get cancelled."""


@contextlib.contextmanager
def serve_registry() -> Iterator[Registry]:
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=[0.05]).start()
        try:
            yield registry
        finally:
            registry.serving_layers.set()
            registry.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Registry

    def handle(self) -> None:
        if self.rfile.peek(1)[:1].isalpha():  # Anything else is a TLS greeting.
            super().handle()

    def do_GET(self) -> None:
        content = b"{}" if self.path == "/v2/" else self.server.content.get(self.path)
        self.send_response(404 if content is None else 200)
        is_manifest = content is not None and "/manifests/" in self.path
        self.send_header("Content-Type", f"{_OCI}.manifest.v1+json" if is_manifest else "application/json")
        if content is None:
            content = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
        self.send_header("Content-Length", str(_size(content)))
        self.end_headers()
        if self.command == "GET":
            if _size(content) > 10_000:
                self.server.serving_layers.wait()
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
                shutil.copyfileobj(source, self.wfile)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


def _fresh_layer() -> bytes:
    layer, entry = io.BytesIO(), tarfile.TarInfo("padding")
    entry.size = 3_000_000
    with tarfile.open(fileobj=layer, mode="w") as archive:
        workspace = tarfile.TarInfo("workspace")  # Root's, as an image's WORKDIR would leave it.
        workspace.type, workspace.mode = tarfile.DIRTYPE, 0o755
        archive.addfile(workspace)
        archive.addfile(entry, io.BytesIO(os.urandom(entry.size)))
    return layer.getvalue()


def _size(content: bytes | Path) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


@functools.lru_cache(maxsize=8)
def _digest(content: bytes | Path) -> str:
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
        return f"sha256:{hashlib.file_digest(source, 'sha256').hexdigest()}"
