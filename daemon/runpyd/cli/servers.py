"""`runpyd servers`, and `servers refresh`."""

import argparse
from typing import Any

from runpyd.cli.common import (
    add_action,
    add_json_flag,
    add_project_flag,
    ask_daemon,
    counted,
    describe_caller,
    print_json,
    print_table,
    printable,
    warn,
)
from runpyd.errors import RunpydError
from runpyd.settings import load_settings


def add_servers(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_project_flag(parser)
    parser.set_defaults(run=_list)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    refresh = add_action(actions, "refresh", "index every server's tools, and fetch the embedding model")
    refresh.add_argument("names", metavar="SERVER", nargs="*", help="only these servers (default: all)")
    add_json_flag(refresh, inherited=True)
    add_project_flag(refresh, inherited=True)
    refresh.set_defaults(run=_refresh)


def _list(arguments: argparse.Namespace) -> None:
    listing = ask_daemon("servers", caller=describe_caller(arguments.project))
    for problem in listing["problems"]:
        warn(problem)
    if arguments.json:
        print_json(listing["servers"])
    elif listing["servers"]:
        _print_servers(listing["servers"])
    else:
        print(
            "No MCP servers were found. Configure one in your editor, or in a file such as ~/MCPs/mine.json."
        )


def _print_servers(servers: list[dict[str, Any]]) -> None:
    rows = [row for server in servers for row in (server, *server.get("shadowed", []))]
    columns = ("name", "transport", "scope", "state", "source")
    print_table([column.upper() for column in columns], [[row[column] for column in columns] for row in rows])
    problems = [printable(row["problem"]) for row in rows if "problem" in row]
    if problems:
        print("", *problems, sep="\n")


def _refresh(arguments: argparse.Namespace) -> int:
    def show(row: dict[str, Any]) -> None:
        if "problem" in row:
            warn(f"Server {row['name']!r} was not indexed. {row['problem']}")
        elif not arguments.json:
            print(f"{printable(row['name'])}: {counted(row['tools'], 'tool')}", flush=True)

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
    from runpyd.upstream.catalog import model  # It brings the whole catalog, which listing does without.

    settings = load_settings()
    if model.needs_fetching(settings):
        warn(f"Fetching the embedding model {settings.embedding_model}.")
        try:
            model.fetch(settings)
        except RunpydError as error:
            warn(str(error))
