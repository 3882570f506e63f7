"""Turns the bytes of a JSON or TOML config file into data, or into a message with file, line and cause."""

import codecs
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyjson5

from runpyd.upstream.config.inputs import ConfigError
from runpyd.upstream.config.json_outline import COMMENT, STRING, Outline, descend, outline, skip_blank

_DEEPEST = 64
# UTF-32 first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_ODD_ESCAPE = re.compile(r"""(?:[^\\]++|\\["'\\/bfnrtu\r\n])*+\\""")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_STRING_OR_COMMENT = re.compile(f"({STRING})|{COMMENT}", re.DOTALL)


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: dict[str, Any]

    @property
    def is_toml(self) -> bool:
        return is_toml(self.path)

    @cached_property
    def _root(self) -> Outline | None:
        return outline(self.text)

    def lines_of(self, keys: Sequence[str]) -> dict[str, list[int]]:
        """The lines on which each key of a table is defined."""
        lines: dict[str, list[int]] = {}
        if self.is_toml:
            prefix = "".join(rf"{re.escape(key)}\." for key in keys)
            header = re.compile(rf"""\s*\[{prefix}["']?([^\]"']+)["']?\]""")
            for number, text in enumerate(_LINE_BREAK.split(self.text), 1):
                if match := header.match(text):
                    lines[match[1]] = [number]
        elif table := descend(self.text, self._root, keys):
            line, counted = 1, 0
            for member in table.members:
                line += _line_at(self.text[counted : member.start]) - 1
                counted = member.start
                lines.setdefault(member.key, []).append(line)
        return lines


def is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def table_at(data: Any, *keys: str) -> dict[str, Any]:
    """The table that these keys lead to; empty if they lead to anything else."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def encoding_of(content: bytes) -> tuple[bytes, str]:
    """The byte-order mark, which may be empty, and the encoding of what follows it."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return mark, encoding
    if len(content) >= 2 and content[:2].count(0) == 1:
        return b"", "utf-16-le" if content[0] else "utf-16-be"
    return b"", "utf-8"


def decode(path: Path, content: bytes) -> str:
    mark, encoding = encoding_of(content)
    try:
        return content[len(mark) :].decode(encoding)
    except UnicodeDecodeError as error:
        line = _line_at(error.object[: error.start].decode(encoding, "replace"))
        raise _fault(path, line, f"this is not {encoding.upper()} text. Save the file as UTF-8") from None


def parse(path: Path, text: str) -> Document:
    if text.lstrip().startswith("```"):
        line = _line_at(text.partition("```")[0])
        raise _fault(path, line, "this is a Markdown code fence. Remove the lines that start with ```")
    data = _parse_toml(path, text) if is_toml(path) else _parse_json(path, text)
    if not isinstance(data, dict):
        line = _line_at(text[: skip_blank(text, 0)])
        raise _fault(path, line, 'the file must hold one object, such as {"mcpServers": {...}}')
    return Document(path, text, data)


def _parse_json(path: Path, text: str) -> Any:
    if skip_blank(text, 0) == len(text):
        return {}
    try:
        data = pyjson5.decode(text, _DEEPEST)
    except pyjson5.Json5DecoderException as error:
        near = re.search(r"near (\d+)", error.message or "")
        offset = len(text.rstrip()) if isinstance(error, pyjson5.Json5EOF) or not near else int(near[1]) - 1
        if isinstance(error, pyjson5.Json5ExtraData):
            offset = skip_blank(text, offset + 1)
        raise _fault(path, _line_at(text[: max(offset, 0)]), _json_cause(error)) from None
    except (ValueError, OverflowError):
        raise ConfigError(f"{path}: a number or an escape is out of range. Correct it.") from None
    # JSON5 drops a backslash that escapes nothing, which would quietly change a path or a pattern.
    if _ODD_ESCAPE.match(text):
        for match in _STRING_OR_COMMENT.finditer(text):
            if match[1] and _ODD_ESCAPE.match(match[1]):
                line = _line_at(text[: match.start()])
                raise _fault(path, line, "a string holds a lone backslash. Write it twice")
    return data


def _json_cause(error: pyjson5.Json5DecoderException) -> str:
    """The library's own message is in code points, and carries the values that it has read."""
    message = error.message or ""
    found = getattr(error, "character", None) or " "
    if isinstance(error, pyjson5.Json5NestingTooDeep):
        return f"values are nested more than {_DEEPEST} deep. Flatten them"
    if isinstance(error, pyjson5.Json5EOF):
        return "the file ends before its JSON does. Add what was cut off, or the closing quote or bracket"
    if found in "\u201c\u201d\u201e\u2018\u2019":
        return 'a typographic quote stands where JSON needs ". Replace it'
    if found == "#":
        return "JSON has no comments with #. Start the comment with //"
    if isinstance(error, pyjson5.Json5ExtraData):
        return "there is more text after the end of the JSON. Remove it, or put everything in one {...}"
    if "comma" in message:
        return "a comma or a closing bracket is missing before this point of the JSON. Add it"
    if "colon" in message:
        return "a colon is missing after a JSON key. Add it"
    if "hexadecimal" in message:
        return "a string holds a lone backslash. Write it twice"
    return "this is not valid JSON. Check the quotes, commas and brackets on this line"


def _parse_toml(path: Path, text: str) -> Any:
    lines = _LINE_BREAK.split(text)
    for number, line in enumerate(lines, 1):
        # The parser's time and memory grow with the square of a dotted key's length.
        if line.count(".") > _DEEPEST and re.search(rf"""(?:\.\s*+(?:[\w-]++|{STRING})\s*+){{64}}""", line):
            raise _fault(path, number, f"keys are nested more than {_DEEPEST} deep. Flatten them")
    try:
        return tomllib.loads("\n".join(lines))
    except RecursionError:
        raise ConfigError(f"{path}: values are nested too deep. Flatten them.") from None
    except ValueError as error:
        cause, _, place = str(error).partition(" (at ")
        at_line = re.match(r"line (\d+)", place)
        number = int(at_line[1]) if at_line else _line_at(text.rstrip())
        if "\xa0" in lines[number - 1]:
            cause = "the line holds a no-break space"
        raise _fault(path, number, f"this is not valid TOML ({cause[:100]}). Correct it") from None


def _line_at(text_before: str) -> int:
    return text_before.count("\n") + text_before.count("\r") - text_before.count("\r\n") + 1


def _fault(path: Path, line: int, cause: str) -> ConfigError:
    return ConfigError(f"{path}, line {line}: {cause}.")
