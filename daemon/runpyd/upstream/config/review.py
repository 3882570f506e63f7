"""What `runpyd trust` shows: each entry as it is written, so that no variable's value appears."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from runpyd.redaction import SECRET_NAME
from runpyd.upstream.config.declarations import Level
from runpyd.upstream.config.definition import Command, define, is_switched_off
from runpyd.upstream.config.scan import Candidate, Scan
from runpyd.upstream.config.trust import Grants, digest_of, grant_key

# Never a path, a variable or several words: those decide what runs, and must be seen.
_SECRET_VALUE = re.compile(r"(Bearer |Basic |token )?[^\s${}./~-][^\s${}]*", re.I)
_URL_PASSWORD = re.compile(r"(://[\w.%-]*+:)[\w.%!*+=~-]++@")
_QUERY_VALUE = re.compile(r"([?&])([\w-]++)=([\w.%+=~-]++)")
_HIDDEN = "***"


@dataclass(frozen=True)
class Review:
    servers: list[dict[str, Any]]
    problems: list[str]
    grants: Grants

    @property
    def digest(self) -> str:
        """Changes with anything that a grant would cover."""
        return digest_of({key: [each.entry, each.files] for key, each in self.grants.items()})


def review(scan: Scan) -> Review:
    candidates = scan.candidates(for_review=True)
    grants = {grant_key(each.declaration): each.fingerprint for each in candidates if each.fingerprint}
    broken = [
        each.entry.problem
        for each in candidates
        if each.declaration.level is Level.PROJECT and not each.fingerprint and each.entry.problem
    ]
    return Review(
        [_describe(each) for each in candidates if each.fingerprint], scan.problems + broken, grants
    )


def _describe(candidate: Candidate) -> dict[str, Any]:
    return {
        "name": candidate.entry.name,
        "source": candidate.entry.source,
        "trusted": candidate.allowed,
        "disabled": is_switched_off(candidate.declaration),
        "details": list(_details(candidate)),
        "files": list(candidate.fingerprint.files) if candidate.fingerprint else [],
    }


def _details(candidate: Candidate) -> Iterator[tuple[str, str]]:
    definition = define(candidate.declaration)
    target = definition.target
    if isinstance(target, Command):
        yield "runs", " ".join([_shown("", target.command), *map(shlex.quote, _shown_args(target.args))])
        yield from (("in", cwd) for cwd in [target.cwd] if cwd)
        yield from _pairs("env", target.env)
        yield from (("env", f"{name}=${name}") for name in target.forwarded)
        yield from (("env file", path) for path in [target.env_file] if path)
    else:
        yield "connects to", _shown("", target.url)
        yield from _pairs("header", target.headers)
        yield from (("header", f"{name}=${variable}") for name, variable in target.header_variables.items())
        yield from (("header", f"Authorization=Bearer ${name}") for name in [target.token_variable] if name)
        yield from _pairs("oauth", target.oauth or {})
    yield from _pairs("input", definition.input_defaults)


def _pairs(label: str, values: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    return ((label, f"{name}={_shown(name, value or '')}") for name, value in values.items())


def _shown_args(args: tuple[str, ...]) -> Iterator[str]:
    for previous, arg in zip(("", *args), args, strict=False):
        if assignment := re.fullmatch(r"([\w-]+)=(.*)", arg):
            yield f"{assignment[1]}={_shown(assignment[1], assignment[2])}"
        else:
            yield _shown(previous if re.fullmatch(r"--[\w-]+", previous) else "", arg)


def _shown(name: str, value: str) -> str:
    if SECRET_NAME.search(name) and _SECRET_VALUE.fullmatch(value):
        return _HIDDEN
    value = _URL_PASSWORD.sub(rf"\1{_HIDDEN}@", value)
    return _QUERY_VALUE.sub(lambda pair: f"{pair[1]}{pair[2]}={_shown(pair[2], pair[3])}", value)
