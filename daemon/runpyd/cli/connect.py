"""`runpyd connect` and `disconnect`."""

import argparse
import os

from runpyd.cli.common import printable
from runpyd.settings import load_settings
from runpyd.upstream.config.clients import EDITORS
from runpyd.upstream.config.registration import Outcome, Registration

_OTHER_SPELLINGS = {"claude": "claude-code", "code": "vscode", "vs-code": "vscode", "gemini-cli": "gemini"}


def add_connect(parser: argparse.ArgumentParser) -> None:
    _add_arguments(parser)
    parser.add_argument(
        "--move",
        action="store_true",
        help="also take the editor's other servers into runpyd's keeping, which frees the model's context",
    )
    parser.set_defaults(run=_connect)


def add_disconnect(parser: argparse.ArgumentParser) -> None:
    _add_arguments(parser)
    parser.set_defaults(run=_disconnect)


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "editor", metavar="EDITOR", type=_editor_name, choices=EDITORS, help=", ".join(EDITORS)
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and write nothing")


def _editor_name(word: str) -> str:
    return _OTHER_SPELLINGS.get(word.lower(), word.lower())


def _registration(arguments: argparse.Namespace) -> Registration:
    return Registration(EDITORS[arguments.editor], load_settings(), os.environ)


def _connect(arguments: argparse.Namespace) -> None:
    outcome = _registration(arguments).connect(arguments.move, arguments.dry_run)
    if outcome.changed:
        _say(f"{'Would register' if arguments.dry_run else 'Registered'} runpyd in {outcome.file}.")
    else:
        _say(f"runpyd is already registered in {outcome.file}.")
    if outcome.moved:
        verb = "Would move" if arguments.dry_run else "Moved"
        _say(f"{verb} {', '.join(outcome.moved)} to {outcome.moved_file}.")
    _finish(outcome, arguments)


def _disconnect(arguments: argparse.Namespace) -> None:
    outcome = _registration(arguments).disconnect(arguments.dry_run)
    if outcome.changed:
        _say(f"{'Would remove' if arguments.dry_run else 'Removed'} runpyd from {outcome.file}.")
    else:
        _say(f"runpyd is not registered in {outcome.file}.")
    if outcome.moved:
        _say(f"{'Would restore' if arguments.dry_run else 'Restored'} {', '.join(outcome.moved)}.")
    _finish(outcome, arguments)


def _finish(outcome: Outcome, arguments: argparse.Namespace) -> None:
    for notice in outcome.notices:
        _say(notice)
    if outcome.backup:
        _say(f"The file as it was is in {outcome.backup}.")
    if outcome.changed and not arguments.dry_run:
        _say(f"Restart {arguments.editor} for this to take effect.")


def _say(line: str) -> None:
    print(printable(line))
