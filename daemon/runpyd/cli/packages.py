"""`runpyd packages`."""

import argparse
import sys
from typing import Any

from runpyd.cli.common import add_json_flag, ask_daemon, describe_caller, print_json, print_table, printable
from runpyd.errors import RunpydError


def add_packages(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    parser.set_defaults(run=_list)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    listing = actions.add_parser("list", help="list the packages and their dependencies (the default)")
    add_json_flag(listing, inherited=True)
    listing.set_defaults(run=_list)

    add = actions.add_parser("add", help="fetch wheels, and make them importable in every session")
    add.add_argument("requirements", nargs="+", metavar="REQUIREMENT", help="such as pandas or 'numpy>=2'")
    add.add_argument("--upgrade", action="store_true", help="take the newest versions of these packages")
    add.set_defaults(run=_add)

    remove = actions.add_parser("remove", help="remove packages, and what only they needed")
    remove.add_argument("names", nargs="+", metavar="NAME")
    remove.set_defaults(run=_remove)

    sync = actions.add_parser("sync", help="fetch the added packages again, if the sandbox lacks them")
    sync.add_argument("--upgrade", action="store_true", help="take the newest version of everything")
    sync.set_defaults(run=_add, requirements=[])


def _list(arguments: argparse.Namespace) -> None:
    listing = ask_daemon("packages.list")
    if arguments.json:
        print_json(listing["packages"])
    elif listing["packages"]:
        rows = [
            (each["name"], each["version"], each["requirement"] or "(dependency)")
            for each in listing["packages"]
        ]
        print_table(["NAME", "VERSION", "ADDED AS"], rows)
    else:
        print("No packages. Add some with `runpyd packages add pandas matplotlib`.")
    if listing["problem"]:
        print(f"runpyd: {_printable_lines(listing['problem'])}", file=sys.stderr)


def _add(arguments: argparse.Namespace) -> None:
    _change("packages.add", requirements=arguments.requirements, upgrade=arguments.upgrade)


def _remove(arguments: argparse.Namespace) -> None:
    _change("packages.remove", names=arguments.names)


def _change(operation: str, **params: Any) -> None:
    def show(line: str) -> None:
        print(printable(line), file=sys.stderr)

    try:
        result = ask_daemon(operation, show, caller=describe_caller(None), **params)
    except RunpydError as error:  # It may quote an index.
        raise RunpydError(_printable_lines(str(error))) from None
    before, after = ({each["name"]: each["version"] for each in result[side]} for side in ("before", "after"))
    for sign, these, others in (("-", before, after), ("+", after, before)):
        for name, version in these.items():
            if others.get(name) != version:
                print(printable(f"{sign} {name} {version}"))
    if before == after:
        print("The packages are in place; no version changed.")
    elif any(after.get(name, version) != version for name, version in before.items()):
        print("A session that has already imported a package keeps its old version until `runpyd restart`.")


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
