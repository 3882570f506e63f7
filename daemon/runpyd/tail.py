"""The end of a process's stderr, which usually explains its failure."""

_KEPT_BYTES = 4000


class Tail:
    def __init__(self) -> None:
        self._data = b""

    def add(self, data: bytes) -> None:
        self._data = (self._data + data)[-_KEPT_BYTES:]

    def __str__(self) -> str:
        return self._data.decode(errors="replace").strip()
