"""`runpyd servers`."""

import argparse
import sys
from typing import Any

from runpyd.cli.common import (
    add_json_flag,
    add_project_flag,
    ask_daemon,
    describe_caller,
    print_json,
    print_table,
    printable,
)
from runpyd.cli.search import add_refresh


def add_servers(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_project_flag(parser)
    parser.set_defaults(run=_list)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    add_refresh(
        actions.add_parser("refresh", help="index every server's tools, and fetch the embedding model")
    )


def _list(arguments: argparse.Namespace) -> None:
    listing = ask_daemon("servers", caller=describe_caller(arguments.project))
    for problem in listing["problems"]:
        print(f"runpyd: {printable(problem)}", file=sys.stderr)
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
