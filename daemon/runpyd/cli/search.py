"""`runpyd search`, and `runpyd servers refresh`, which prepares it."""

import argparse
import sys
from typing import Any

from runpyd.cli.common import (
    add_json_flag,
    add_project_flag,
    ask_daemon,
    describe_caller,
    print_json,
    printable,
)
from runpyd.errors import RunpydError
from runpyd.settings import load_settings


def add_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help="a tool's name, or what it should do")
    parser.add_argument("--limit", type=_count, default=5, metavar="N", help="how many tools (default: 5)")
    parser.add_argument(
        "--server", action="append", default=[], help="search only this server; may be repeated"
    )
    parser.add_argument("--full", action="store_true", help="shorten nothing; with --json, add the schemas")
    add_json_flag(parser)
    add_project_flag(parser)
    parser.set_defaults(run=_search)


def add_refresh(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", metavar="SERVER", nargs="*", help="only these servers (default: all)")
    add_json_flag(parser, inherited=True)
    add_project_flag(parser, inherited=True)
    parser.set_defaults(run=_refresh)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _search(arguments: argparse.Namespace) -> None:
    found = ask_daemon(
        "search",
        caller=describe_caller(arguments.project),
        query=" ".join(arguments.query),
        limit=arguments.limit,
        servers=arguments.server,
        full=arguments.full,
    )
    for name, reason in found["missing"].items():
        warn(f"Server {name!r} is not indexed, and was left out. It {reason}")
    if arguments.json:
        print_json(found["hits"])
    elif found["hits"]:
        print("\n\n".join(map(_hit, found["hits"])))
    else:
        print("No tool matches. `runpyd servers` lists the servers that are searched.")


def _hit(doc: dict[str, Any]) -> str:
    lines = [f"  {line}" for line in (*doc["description"].splitlines(), doc["signature"])]
    return "\n".join(map(printable, [f"{doc['server']}/{doc['tool']}", *lines]))


def _refresh(arguments: argparse.Namespace) -> int:
    def show(row: dict[str, Any]) -> None:
        if "problem" in row:
            warn(f"Server {row['name']!r} was not indexed. {row['problem']}")
        elif not arguments.json:
            print(f"{printable(row['name'])}: {row['tools']} tool{'s' * (row['tools'] != 1)}", flush=True)

    caller = describe_caller(arguments.project)
    _fetch_model()
    done = ask_daemon("servers.refresh", show, caller=caller, servers=arguments.names)
    for problem in done.pop("problems"):
        warn(problem)
    if arguments.json:
        print_json(done)
    else:
        how = "meaning and keywords" if done["search"] == "semantic" else "keywords"
        print(printable(f"Search ranks by {how}. {done['reason']} {done['remedy'] or ''}".strip()))
    return int(any("problem" in row for row in done["servers"]))


def _fetch_model() -> None:
    from runpyd.upstream.catalog import model  # It brings the MCP SDK with it, which searching does without.

    settings = load_settings()
    if model.needs_fetching(settings):
        warn(f"Fetching the embedding model {settings.embedding_model}.")
        try:
            model.fetch(settings)
        except RunpydError as error:
            warn(str(error))


def warn(text: str) -> None:
    print("runpyd:", "\n  ".join(map(printable, text.splitlines())), file=sys.stderr)
