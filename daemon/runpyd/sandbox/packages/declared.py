"""Reads what a project declares, in requirements files or pyproject.toml. uv never sees those files."""

import codecs
import contextlib
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from runpyd.errors import RunpydError, did_you_mean
from runpyd.sandbox.packages.requirements import HASH, Wanted, parse_requirement, without_credentials

# The content of a file in the project, or None if there is none. It refuses paths that lead outside.
Reader = Callable[[str], bytes | None]

_MAX_FILES = 100
_MAX_REQUIREMENTS = 5000
# UTF-32 first: its mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OPTION = re.compile(r"(--[\w-]+|-.?)[ =]*(.*)")
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
# They ask for what happens anyway.
_IGNORED = ("--only-binary", "--prefer-binary", "--require-hashes")
_INDEX_OPTIONS = (
    "-i",
    "--index-url",
    "--extra-index-url",
    "-f",
    "--find-links",
    "--no-index",
    "--trusted-host",
)


def usual_file(read: Reader, with_extras_or_groups: bool = False) -> str | None:
    names = ["pyproject.toml"] if with_extras_or_groups else ["requirements.txt", "pyproject.toml"]
    return next((name for name in names if read(name) is not None), None)


def gather(
    read: Reader, requirements: Sequence[str], file: str | None, extras: Sequence[str], groups: Sequence[str]
) -> Wanted:
    """The requirements given, and those of `file`. With neither, those of the project's usual file."""
    given = [parse_requirement(text)[1] for text in requirements]
    if given and not (file or extras or groups):
        return Wanted(given)
    if not (file := file or usual_file(read, bool(extras or groups))):
        missing = "pyproject.toml" if extras or groups else "requirements.txt or pyproject.toml"
        raise RunpydError(f"The project has no {missing}. Name a file, or the requirements themselves.")
    wanted = read_declared(read, file, extras, groups)
    wanted.requirements += given
    if not wanted.requirements:
        raise RunpydError(f"{file} lists no requirements. Name another file, an extra or a group.")
    return wanted


def read_declared(read: Reader, file: str, extras: Sequence[str] = (), groups: Sequence[str] = ()) -> Wanted:
    wanted = Wanted()
    if file.endswith(".toml"):
        text = _text(read, file)
        with _within(file):
            wanted.requirements = _Pyproject(text).requirements(extras, groups)
    elif extras or groups:
        raise RunpydError(f"Extras and groups belong to a pyproject.toml, and {file} is none.")
    else:
        _read_requirements(read, file, False, wanted, set())
    wanted.requirements = list(dict.fromkeys(wanted.requirements))
    return wanted


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except RunpydError as error:
        raise RunpydError(f"{place}: {error}") from None


def _text(read: Reader, file: str) -> str:
    if (data := read(file)) is None:
        raise RunpydError(f"The project has no file {file!r:.200}.")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    # Only a comment can hold more than ASCII, so a legacy encoding loses nothing.
    return data.decode(encoding, errors="replace")


def _read_requirements(
    read: Reader, file: str, constraining: bool, wanted: Wanted, seen: set[tuple[str, bool]]
) -> None:
    if (file, constraining) in seen:
        return
    seen.add((file, constraining))
    if len(seen) > _MAX_FILES:
        raise RunpydError(f"Over {_MAX_FILES} files include each other. Merge some.")
    for number, line in _logical_lines(_text(read, file)):
        with _within(f"{file}, line {number}"):
            if not (option := _OPTION.fullmatch(line)):
                _add_line(line, constraining, wanted)
            elif option[1] in _INCLUDES and option[2] and "://" not in option[2]:
                other = posixpath.join(posixpath.dirname(file), option[2].strip("'\""))
                _read_requirements(read, posixpath.normpath(other), _INCLUDES[option[1]], wanted, seen)
            elif option[1] not in _IGNORED:
                raise RunpydError(_why_refused(option[1]))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, raw in enumerate([*re.split(r"\r\n|\r|\n", text), ""], 1):
        # Files that were joined have a byte order mark in the middle.
        line = re.sub(r"(^|\s)#.*", "", raw.lstrip("\ufeff")).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := " ".join("".join(parts).split()):
                yield number - len(parts) + 1, whole
            parts = []


def _why_refused(option: str) -> str:
    if option in _INDEX_OPTIONS:
        reason = "a project cannot choose the index. Remove the line; the user can set UV_DEFAULT_INDEX"
    elif option in ("-e", "--editable"):
        reason = "nothing is built. Remove the line; a script can import the project's modules without it"
    elif option in _INCLUDES:
        reason = "it must name a file in the project"
    else:
        reason = "the only options are -r, -c and --hash. Remove it"
    return f"{without_credentials(option)!r:.60} is refused: {reason}."


def _add_line(line: str, constraining: bool, wanted: Wanted) -> None:
    first, *options = re.split(r" (?=--)", line)
    name, text = parse_requirement(first)
    lines = wanted.constraints if constraining else wanted.requirements
    lines.append(text)
    if len(lines) > _MAX_REQUIREMENTS:
        raise RunpydError(f"There are over {_MAX_REQUIREMENTS:,} requirements. Install fewer.")
    if not options:
        return
    digests = []
    for option in options:
        flag, _, digest = option.replace("=", " ", 1).partition(" ")
        if flag != "--hash":
            raise RunpydError(_why_refused(flag))
        if not HASH.fullmatch(digest := digest.strip().lower()):
            raise RunpydError("A hash must be written as --hash=sha256:DIGEST.")
        digests.append(digest)
    pins = [each.version for each in Requirement(text).specifier if each.operator in ("==", "===")]
    if not pins or "*" in pins[0]:
        raise RunpydError(f"A hash is for one version. Pin {name} with ==.")
    pin = f"{name}=={pins[0]}"
    wanted.hashes[pin] = " ".join(sorted({*wanted.hashes.get(pin, "").split(), *digests}))


class _Pyproject:
    def __init__(self, text: str) -> None:
        try:
            self._document = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise RunpydError(f"It is not valid TOML: {error!s:.200}.") from None
        self._name = canonicalize_name(str(self._table("project").get("name", "")))
        self._elsewhere = set(map(canonicalize_name, self._table("tool", "uv", "sources")))
        self._found: list[str] = []
        self._seen: set[tuple[str, str, str]] = set()

    def requirements(self, extras: Sequence[str], groups: Sequence[str]) -> list[str]:
        project = self._table("project")
        if "dependencies" not in project and (
            "dependencies" in self._list(project.get("dynamic", []), "dynamic")
            or self._table("tool", "poetry", "dependencies")
        ):
            raise RunpydError(
                "Only a build tool can work out its dependencies, and nothing is built. List them as "
                "`dependencies` in [project], or export them to a requirements file and name that."
            )
        for entry in self._list(project.get("dependencies", []), "dependencies"):
            self._add(entry, "")
        for extra in extras:
            self._add_section("extra", extra, "")
        for group in groups:
            self._add_section("group", group, "")
        return self._found

    def _add_section(self, kind: str, name: str, marker: str) -> None:
        if (key := (kind, canonicalize_name(name), marker)) in self._seen:
            return
        self._seen.add(key)
        if len(self._seen) > _MAX_FILES:
            raise RunpydError(f"Over {_MAX_FILES} extras and groups include each other. Merge some.")
        place = ("project", "optional-dependencies") if kind == "extra" else ("dependency-groups",)
        sections = {canonicalize_name(each): entries for each, entries in self._table(*place).items()}
        if key[1] not in sections:
            advice = did_you_mean(name, sections) or f" It has: {', '.join(sections) or 'none':.300}."
            raise RunpydError(f"There is no {kind} {name!r:.100}.{advice}")
        for entry in self._list(sections[key[1]], name):
            if kind == "group" and isinstance(entry, dict) and "include-group" in entry:
                self._add_section(kind, str(entry["include-group"]), marker)
            else:
                self._add(entry, marker)

    def _add(self, entry: object, outer_marker: str) -> None:
        if not isinstance(entry, str):
            raise RunpydError(f"A requirement must be a string, not {entry!r:.60}.")
        name, text = parse_requirement(" ".join(entry.split()))
        head, _, marker = text.partition("; ")
        if outer_marker and marker != outer_marker:
            marker = f"({outer_marker}) and ({marker})" if marker else outer_marker
        if name == self._name:
            # An extra that takes in others. The index's package of this name is a stranger's.
            for extra in sorted(Requirement(head).extras):
                self._add_section("extra", extra, marker)
        elif name in self._elsewhere:
            raise RunpydError(
                f"[tool.uv.sources] takes {name} from a path, a URL or another index, and packages come only from "
                "the user's index, where that name may be a stranger's. Name the requirements themselves."
            )
        elif len(self._found) >= _MAX_REQUIREMENTS:
            raise RunpydError(f"There are over {_MAX_REQUIREMENTS:,} requirements. Install fewer.")
        else:
            self._found.append(parse_requirement(f"{head}; {marker}")[1] if marker else head)

    def _table(self, *keys: str) -> dict[str, Any]:
        table = self._document
        for key in keys:
            if not isinstance(table := table.get(key, {}), dict):
                raise RunpydError(f"`{key}` must be a table.")
        return table

    def _list(self, value: object, name: str) -> list[Any]:
        if not isinstance(value, list):
            raise RunpydError(f"`{name:.100}` must be a list.")
        return value
