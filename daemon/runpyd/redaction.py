"""Keeps the secret values that runpyd knows of out of logs, listings, errors and the journal."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "[hidden]"
SECRET_NAME = re.compile(r"token|secret|passw|passphrase|credential|cookie|authorization|key$|_pat$", re.I)

OnSecrets = Callable[[Iterable[str]], None]

# Hiding a shorter value would garble ordinary text.
_SHORTEST = 6
_MOST = 5000


class Redactor:
    def __init__(self) -> None:
        self._known: dict[str, None] = {}
        # Replaced whole, since other threads log too. Longest first, as one secret may hold another.
        self._longest_first: tuple[str, ...] = ()

    def learn(self, values: Iterable[str]) -> None:
        forms = {
            form
            for value in values
            for form in (
                value,
                unquote(value),
                quote(value, safe="", errors="replace"),
                json.dumps(value)[1:-1],
            )
            if len(form) >= _SHORTEST
        }
        if new := forms - self._known.keys():
            self._known = dict.fromkeys([*self._known, *new][-_MOST:])
            self._longest_first = tuple(sorted(self._known, key=len, reverse=True))

    def redact(self, text: str) -> str:
        for secret in self._longest_first:
            if secret in text:
                text = text.replace(secret, HIDDEN)
        return text

    def redact_json(self, value: Any) -> Any:
        """A copy, with every string in it redacted."""
        if isinstance(value, dict):
            return {self.redact(key): self.redact_json(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact_json(each) for each in value]
        return self.redact(value) if isinstance(value, str) else value

    def redact_descriptions(self, listing: list[Any]) -> None:
        """In place, and only the prose: names, enums and defaults must stay as the server knows them."""
        unvisited: list[Any] = [listing] if self._longest_first else []
        while unvisited:
            if isinstance(value := unvisited.pop(), list):
                unvisited += value
            elif isinstance(value, dict):
                unvisited += value.values()
                for key in ("description", "title"):
                    if isinstance(value.get(key), str):
                        value[key] = self.redact(value[key])
