"""Streams as lists of content-addressed chunks, so that what did not change is not sent or stored again."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runpyd_runtime.link import host
from runpyd_runtime.wire import CHUNK_SIZE, Kind, encode

_DIGESTS_PER_FRAME = 1000
_CHUNKS_PER_REQUEST = 32


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Uploader:
    def __init__(self, descriptor: int, snapshot: int, known: Iterable[str]) -> None:
        self._descriptor, self._snapshot = descriptor, snapshot
        self._known = set(known)
        self._kept: set[str] = set()

    def add(self, chunk: bytes) -> str:
        digest = _digest(chunk)
        if digest not in self._known:
            self._known.add(digest)
            self._send(Kind.CHUNK, {"digest": digest}, chunk)
        return digest

    def keep(self, digests: list[str]) -> list[str]:
        self._kept.update(digests)
        return digests

    def finish(self, root: list[str]) -> None:
        kept = sorted(self._kept)
        for start in range(0, len(kept), _DIGESTS_PER_FRAME):
            self._send(Kind.CHUNK, {"keep": kept[start : start + _DIGESTS_PER_FRAME]})
        self._send(Kind.SAVED, {"root": root})

    def _send(self, kind: Kind, body: Mapping[str, Any], blob: bytes = b"") -> None:
        os.write(self._descriptor, encode(kind, {"id": self._snapshot, **body}, blob))


class ChunkWriter:
    def __init__(self, uploader: Uploader) -> None:
        self._uploader = uploader
        self._rest = bytearray()
        self._digests: list[str] = []

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)  # Pickle hands over whole buffers.
        for start in range(0, len(view), CHUNK_SIZE):
            self._rest += view[start : start + CHUNK_SIZE]
            if len(self._rest) >= CHUNK_SIZE:
                self._digests.append(self._uploader.add(bytes(self._rest[:CHUNK_SIZE])))
                del self._rest[:CHUNK_SIZE]

    def finish(self) -> list[str]:
        if self._rest:
            self._digests.append(self._uploader.add(bytes(self._rest)))
        return self._uploader.keep(self._digests)


class _ChunkReader(io.RawIOBase):
    def __init__(self, digests: list[str]) -> None:
        self._chunks = download(digests)
        self._current = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._current = self._current or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._current))
        buffer[:size] = self._current[:size]
        self._current = self._current[size:]
        return size


def open_chunks(digests: list[str]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(digests), CHUNK_SIZE)


def download(digests: list[str]) -> Iterator[bytes]:
    for start in range(0, len(digests), _CHUNKS_PER_REQUEST):
        batch = digests[start : start + _CHUNKS_PER_REQUEST]
        sizes, blob = host.call("checkpoint.read", digests=batch)
        stream = io.BytesIO(blob)
        for digest, size in zip(batch, sizes, strict=True):
            if _digest(chunk := stream.read(size)) != digest:
                raise ValueError("its stored data is damaged")
            yield chunk
