"""`runpyd login` and `runpyd logout`."""

import argparse
from typing import Any

from runpyd.cli.browser import has_browser, open_in_browser
from runpyd.cli.common import add_project_flag, ask_daemon, counted, describe_caller, printable
from runpyd.cli.login_callback import CallbackListener

# The daemon forgets a login after half an hour.
_LONGEST_WAIT_SECONDS = 1800


def add_login(parser: argparse.ArgumentParser) -> None:
    _add_server(parser)
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument(
        "--timeout", type=_seconds, default=600, metavar="SECONDS", help="how long to wait (default: 600)"
    )
    parser.set_defaults(run=_login)


def add_logout(parser: argparse.ArgumentParser) -> None:
    _add_server(parser)
    parser.set_defaults(run=_logout)


def _add_server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="a remote server, as `runpyd servers` names it")
    add_project_flag(parser)


def _seconds(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= _LONGEST_WAIT_SECONDS):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to {_LONGEST_WAIT_SECONDS}")
    return int(text)


def _login(arguments: argparse.Namespace) -> None:
    server = _ask("login.prepare", arguments)
    with CallbackListener(server["port"]) as listener:
        request = _ask("login.start", arguments, port=listener.port)
        print(
            f"Open this link to sign in to {server['name']!r}:\n\n{printable(request['url'])}\n\n"
            "A browser on another machine ends on a page that does not load. Paste that page's address here.",
            flush=True,
        )
        if not arguments.no_browser and has_browser():
            open_in_browser(request["url"])
        callback = listener.wait(request["state"], arguments.timeout)
    tools = _ask("login.finish", arguments, state=request["state"], callback=callback)["tools"]
    print(f"Signed in to {server['name']!r}, which offers {counted(tools, 'tool')}.")


def _logout(arguments: argparse.Namespace) -> None:
    done = _ask("logout", arguments)
    if not done["had_tokens"]:
        print(f"You were not signed in to {done['name']!r}.")
    elif done["revoked"]:
        print(f"Signed out of {done['name']!r}. Its tokens are revoked and deleted.")
    else:
        print(
            f"Signed out of {done['name']!r}. Its tokens are deleted here, but the provider did not "
            "revoke them: do that in your account there."
        )


def _ask(op: str, arguments: argparse.Namespace, **params: Any) -> Any:
    return ask_daemon(op, caller=describe_caller(arguments.project), server=arguments.server, **params)
