"""Requirement strings. Only a name, extras and versions pass, so none can be an option, a path or a URL."""

import re

from runpyd.errors import RunpydError

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_CLAUSE = r"(?:==|!=|~=|<=?|>=?) *[0-9][A-Za-z0-9.*+!_-]*"
_REQUIREMENT = re.compile(
    rf"({_NAME}) *(?:\[ *{_NAME}(?: *, *{_NAME})* *\] *)?(?:{_CLAUSE}(?: *, *{_CLAUSE})*)?"
)
# uv reads such a name as that of a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)$", re.IGNORECASE)
_LONGEST = 300


def parse_requirement(text: str) -> tuple[str, str]:
    """The package's normalized name, and the requirement without spaces."""
    match = _REQUIREMENT.fullmatch(text.strip(" ")) if len(text) <= _LONGEST else None
    if not match or _ARCHIVE.search(match[1]):
        raise RunpydError(
            f"{text!r:.100} is not a requirement. Give a name, with extras and versions if you like: "
            "pandas, 'pandas[excel]>=2.2'. For a wheel of your own, set UV_FIND_LINKS to its folder and give its name."
        )
    return normalized(match[1]), match[0].replace(" ", "")


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
