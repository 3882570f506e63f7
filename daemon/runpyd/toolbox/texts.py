"""Text in a file's own encoding, byte-order mark and line ends."""

import codecs
import itertools
import re
from typing import NamedTuple

from runpyd.errors import RunpydError

_BOM = "\ufeff"
# UTF-32's little-endian mark begins with UTF-16's.
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
_DECLARATION = re.compile(r"(?:[ \t\f]*(?:#.*)?\r?\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)", re.ASCII)
_DECLARATION_WITHIN = 1000
# Western text has its accents one by one. Other scripts come in runs, and UTF-8 in pairs like these.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


class _Form(NamedTuple):
    codec: str
    marked: bool = False


def decode(data: bytes, path: str, encoding: str | None = None) -> str:
    """Without the byte-order mark, and with line ends as they are."""
    form = _form(data, path, encoding)
    try:
        if form:
            return data.decode(form.codec).removeprefix(_BOM)
        cause = "is not text, or its encoding cannot be told"
    except UnicodeError as error:
        cause = f"is not valid {form and form.codec} at byte {getattr(error, 'start', '?')}"
    raise RunpydError(
        f"{path!r} {cause}. Name the right encoding, as in read_file(encoding='cp1251'), "
        "or get the bytes with binary=True."
    )


def lines(text: str, first: int, last: int | None) -> str:
    """From 1, and with the last. Not by splitlines, which also breaks at form feeds, unlike editors and Python."""
    ends = (match.end() for match in re.finditer(r"\r\n?|\n", text))
    start = next(itertools.islice(ends, first - 2, None), len(text)) if first > 1 else 0
    return text[start : next(itertools.islice(ends, last - first, None), None) if last else None]


def encode(text: str, old: bytes, path: str, encoding: str | None, append: bool) -> bytes:
    """The file's new content, in the manner of the `old`."""
    if not (found := _form(old, path, encoding)):
        raise RunpydError(
            f"{path!r} holds no text whose encoding can be told. Pass `encoding`, such as 'utf-8', or bytes."
        )
    form, kept = found, old if append else b""
    if kept and encoding and (own := _marked(old)) and own != form:
        raise RunpydError(
            f"{path!r} is {own.codec}, so {encoding} cannot be added to it. Leave `encoding` out."
        )
    if not (encoding or kept or form.marked) and _is_python(path):
        form = _declared(text) or _Form("utf-8")  # As Python will read it.
    text = _with_line_ends_of(old.decode((_marked(old) or found).codec, "replace"), text)
    if kept or form.marked:
        text = _BOM * (not kept) + text.removeprefix(_BOM)
    try:
        return kept + text.encode(form.codec)
    except UnicodeEncodeError as error:
        remedy = "Remove it." if form.codec in _UNICODE else "Write the whole file with encoding='utf-8'."
        raise RunpydError(f"{path!r} is {form.codec}, which has no {text[error.start]!a}. {remedy}") from None


def _form(data: bytes, path: str, encoding: str | None) -> _Form | None:
    marked = _marked(data)
    if encoding:
        if not (named := _named(encoding)):
            raise RunpydError(f"{encoding!r:.60} is not an encoding of text files. Try 'utf-8' or 'cp1252'.")
        same_family = marked and marked.codec.startswith(named.codec.removesuffix("-le" * named.marked))
        return marked if same_family else named
    if marked:
        return marked
    if b"\0" in data:
        return None
    if _is_python(path) and (declared := _declared(data[:_DECLARATION_WITHIN].decode("latin-1"))):
        return declared
    if _is_valid(data, "utf-8"):
        return _Form("utf-8")
    return _Form("cp1252") if _is_valid(data, "cp1252") and not _NOT_WESTERN.search(data) else None


def _marked(data: bytes) -> _Form | None:
    return next((_Form(codec, True) for codec in _UNICODE if data.startswith(_BOM.encode(codec))), None)


def _named(encoding: str) -> _Form | None:
    try:
        name = codecs.lookup(encoding).name
        "a".encode(name)  # Refuses the codecs that are not for text, such as zlib.
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_FOR_FILES else _Form(_MARKED.get(name, name), name in _MARKED)


def _declared(source: str) -> _Form | None:
    match = _DECLARATION.match(source[:_DECLARATION_WITHIN])
    return _named(match[1]) if match else None


def _is_python(path: str) -> bool:
    return path.endswith((".py", ".pyi", ".pyw"))


def _is_valid(data: bytes, codec: str) -> bool:
    try:
        data.decode(codec)
    except UnicodeError:
        return False
    return True


def _with_line_ends_of(old: str, text: str) -> str:
    """A file that mixes its line ends has no manner to follow."""
    if "\r" not in old or old.count("\n") != old.count("\r\n"):
        return text
    return text.replace("\r\n", "\n").replace("\n", "\r\n" if "\n" in old else "\r")
