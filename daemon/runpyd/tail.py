"""The end of a process's stderr, which usually explains its failure."""

_KEPT_BYTES = 2000


class Tail:
    def __init__(self) -> None:
        self._data = b""
        self._cut = False

    def add(self, data: bytes) -> None:
        self._cut |= len(self._data) + len(data) > _KEPT_BYTES
        self._data = (self._data + data)[-_KEPT_BYTES:]

    def __str__(self) -> str:
        text = self._data.decode(errors="replace").strip()
        # Half a secret would no longer be recognised, so a word that was cut goes whole.
        return text.split(None, 1)[-1] if self._cut and text else text
