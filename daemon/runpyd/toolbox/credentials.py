"""Tells the files in which servers' credentials are kept, since those stay on the host."""

from functools import cached_property
from pathlib import Path

from runpyd.caller import Caller
from runpyd.redaction import Redactor
from runpyd.toolbox.paths import folded_text
from runpyd.upstream.config import Discovery


class Credentials:
    def __init__(self, discovery: Discovery, caller: Caller) -> None:
        self._discovery, self._caller = discovery, caller

    def are_in(self, path: Path, content: bytes) -> bool:
        """Only in a config, or a file that one names: elsewhere the same text is the user's data."""
        files, redactor = self._known
        if folded_text(str(path)) not in files:
            return False
        text = content.replace(b"\0", b"").decode(errors="replace")  # A config may be UTF-16.
        return redactor.redact(text) != text

    @cached_property
    def _known(self) -> tuple[set[str], Redactor]:
        used, redactor = self._discovery.consulted(self._caller), Redactor()
        redactor.learn(used.secrets)
        return set(map(folded_text, used.spellings())) if used.secrets else set(), redactor
