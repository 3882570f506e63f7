"""A question for the person behind a client: an approval, or a server's own elicitation."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Question:
    message: str
    schema: Mapping[str, Any]
    # Takes the action (accept, decline or cancel) and the form's content. It may come late, or never.
    answer: Callable[[str, Mapping[str, Any]], None]
    # Resolves once an answer is of no more use.
    closed: asyncio.Future[Any]
