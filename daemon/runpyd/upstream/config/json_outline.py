"""Where the members of an object stand in JSON text with comments. The text must already have parsed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyjson5

STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
COMMENT = r"//[^\r\n\u2028\u2029]*+|/\*.*?\*/"
_BLANK = re.compile(rf"(?:[\s\ufeff]++|{COMMENT})*+", re.DOTALL)
_SCALAR = re.compile(rf"{STRING}|[^\s,:/\]}}]++", re.DOTALL)
_NEXT_BRACKET = re.compile(rf"""(?:[^"'/\[\]{{}}]++|{STRING}|{COMMENT})*+[\[\]{{}}]""", re.DOTALL)


@dataclass(frozen=True)
class Member:
    key: str
    start: int
    value_start: int
    end: int
    comma: int | None


@dataclass(frozen=True)
class Outline:
    """One object: the offsets of its braces, and its members in order."""

    opening: int
    closing: int
    members: tuple[Member, ...]

    def find(self, key: str) -> Member | None:
        """The last member with this key, which is the one that parsers keep."""
        return next((member for member in reversed(self.members) if member.key == key), None)


def outline(text: str, keys: Sequence[str] = ()) -> Outline | None:
    """The object that these keys lead to, if they lead to one."""
    return descend(text, outline_at(text, skip_blank(text, 0)), keys)


def descend(text: str, found: Outline | None, keys: Sequence[str]) -> Outline | None:
    for key in keys:
        member = found.find(key) if found else None
        found = outline_at(text, member.value_start) if member else None
    return found


def outline_at(text: str, opening: int) -> Outline | None:
    if not text.startswith("{", opening):
        return None
    members = []
    position = skip_blank(text, opening + 1)
    while text[position] != "}":
        start, key_end = position, _end_of(_SCALAR, text, position)
        key = text[start:key_end]
        value_start = skip_blank(text, skip_blank(text, key_end) + 1)
        end = _end_of_value(text, value_start)
        position = skip_blank(text, end)
        comma = position if text[position] == "," else None
        if comma is not None:
            position = skip_blank(text, comma + 1)
        members.append(
            Member(pyjson5.decode(key) if key[0] in "\"'" else key, start, value_start, end, comma)
        )
    return Outline(opening, position, tuple(members))


def skip_blank(text: str, position: int) -> int:
    return _end_of(_BLANK, text, position)


def _end_of_value(text: str, position: int) -> int:
    if text[position] not in "[{":
        return _end_of(_SCALAR, text, position)
    depth = 0
    while True:
        position = _end_of(_NEXT_BRACKET, text, position)
        depth += 1 if text[position - 1] in "[{" else -1
        if depth == 0:
            return position


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    assert match, "the text has parsed"
    return match.end()
