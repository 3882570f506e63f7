"""`runpyd dashboard`."""

import argparse
import os
import subprocess
import sys

from runpyd.cli.common import add_project_flag, ask_daemon, describe_caller

_OPEN_LINK = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"


def add_dashboard(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    add_project_flag(parser)
    parser.set_defaults(run=_dashboard)


def _dashboard(arguments: argparse.Namespace) -> None:
    link = ask_daemon("dashboard.link", caller=describe_caller(arguments.project))
    print(link["url"], flush=True)
    opening = not arguments.no_browser and _has_browser()
    action = "Opening it in your browser" if opening else "Open it in a browser"
    print(f"This link works once, within {link['seconds'] // 60} minutes. {action}.", file=sys.stderr)
    if opening:
        _open_in_browser(link["url"])


def _has_browser() -> bool:
    """Without a display, Python would start a text browser."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _open_in_browser(url: str) -> None:
    """From a process of its own, since some browsers return only when they are closed."""
    opener = subprocess.Popen(
        [sys.executable, "-I", "-c", _OPEN_LINK],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert opener.stdin
    with opener.stdin:
        opener.stdin.write(url.encode())
