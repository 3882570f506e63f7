"""Shows values to the model: pictures as image blocks, anything else as text."""

import contextlib
import sys
from typing import Any

from runpyd_runtime.api import pictures
from runpyd_runtime.api.values import Image
from runpyd_runtime.link import host
from runpyd_runtime.wire import Kind, WireError

# The figures that this cell has shown, and how each then looked.
_shown_figures: dict[Any, bytes] = {}


def display(*values: object) -> None:
    """Show each value: an image or a figure as a picture, a string as it is, anything else by its repr."""
    for value in values:
        if isinstance(value, str):
            print(value)
        else:
            _show(value)


def show_final_value(value: object) -> None:
    if value is not None:
        _show(value)


def show_figure(figure: Any) -> None:
    """Once, unless it has changed: code often both displays a figure and calls `plt.show()`."""
    earlier = _shown_figures.setdefault(figure, b"")
    if (picture := pictures.picture_of(figure)) and picture.data != earlier:
        _shown_figures[figure] = picture.data
        _send(picture)


def close_figure(figure: Any) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)


def close_shown_figures() -> None:
    """After a cell, so that the next one does not draw over them. Their variables still work."""
    while _shown_figures:
        with contextlib.suppress(Exception):
            close_figure(_shown_figures.popitem()[0])


def _show(value: object) -> None:
    if figures := pictures.figures_of(value):
        for figure in figures:
            show_figure(figure)
    elif picture := pictures.picture_of(value):
        _send(picture)
    else:
        print(repr(value))
        if isinstance(value, list | tuple) and (
            kinds := set(filter(pictures.is_picture, set(map(type, value))))
        ):
            for item in value:
                if type(item) in kinds:
                    _show_within_list(item)


def _show_within_list(item: object) -> None:
    if pictures.figures_of(item):
        show_figure(item)
    elif picture := pictures.picture_of(item):
        _send(picture)


def _send(picture: Image) -> None:
    try:
        host.send(Kind.DISPLAY, {"mime_type": picture.mime_type}, picture.data)
    except WireError:
        print(f"{picture!r} is too large to show.", file=sys.stderr)
