"""Functions that outlive sessions. They are kept on the host and shared by every editor."""

import contextlib
import inspect
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from runpyd_runtime.link import host
from runpyd_runtime.skills.shelf import Skill, shelf

if TYPE_CHECKING:
    from runpyd_runtime.namespace import Namespace

Function = TypeVar("Function", bound=Callable[..., Any])

_namespace: "Namespace"
_restoring = False


def attach(namespace: "Namespace") -> None:
    global _namespace
    _namespace = namespace


@contextlib.contextmanager
def restoring() -> Iterator[None]:
    """A restore runs decorators again. They may use skills, but must not save an old text over a newer one."""
    global _restoring
    _namespace.set_skills(dict(host.call("skills.digests")))
    _restoring = True
    try:
        yield
    finally:
        _restoring = False


def save_tool(func: Function) -> Function:
    """Keep a function, with the imports, helpers, classes and constants that it uses, for every session.

    It is returned as it is, so this also works as a decorator.
    """
    from runpyd_runtime.skills.extraction import extract  # Only saving pays for it.

    if isinstance(func, Skill) or _restoring:
        return func
    saved = host.call("skills.save", **extract(func, _namespace))
    _namespace.set_skills({**shelf.digests, saved["name"]: saved["digest"]})
    return func


def list_skills() -> list[Any]:
    """`{name, signature, description, version, updated_at}` for each skill, sorted by name."""
    return list(host.call("skills.list"))


def run_skill(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a skill, even if a variable has taken its name. Await the result if the skill is async."""
    return shelf.load(_checked(name)).function(*arguments, **keywords)


async def run_from_json(call: str) -> Any:
    """The cell that the MCP tool `run_skill` runs: `call` is `[name, arguments, keywords]`."""
    name, arguments, keywords = json.loads(call)
    result = run_skill(name, *arguments, **keywords)
    return await result if inspect.isawaitable(result) else result


def delete_skill(name: str) -> bool:
    """Remove a skill with all its versions. False if there was no such skill."""
    deleted = bool(host.call("skills.delete", name=_checked(name)))
    _namespace.set_skills({each: digest for each, digest in shelf.digests.items() if each != name})
    return deleted


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a skill's name must be a string, not {type(name).__name__}")
    return name
