"""Opens a link in the user's browser."""

import os
import subprocess
import sys

_OPEN_LINK = "import sys, webbrowser; webbrowser.open(sys.stdin.read())"


def has_browser() -> bool:
    """Without a display, Python would start a text browser."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def open_in_browser(url: str) -> None:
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
