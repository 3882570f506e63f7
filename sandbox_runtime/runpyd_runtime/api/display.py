"""Shows values to the model: pictures as image blocks, anything else as text."""

from runpyd_runtime.api.values import Image
from runpyd_runtime.link import host
from runpyd_runtime.wire import Kind


def display(*values: object) -> None:
    """Show each value: an image as a picture, a string as it is, anything else by its repr."""
    for value in values:
        if isinstance(value, str):
            print(value)
        else:
            _show(value)


def show_final_value(value: object) -> None:
    if value is not None:
        _show(value)


def _show(value: object) -> None:
    if isinstance(value, Image):
        host.send(Kind.DISPLAY, {"mime_type": value.mime_type}, value.data)
        return
    print(repr(value))
    if isinstance(value, list | tuple):
        display(*(item for item in value if isinstance(item, Image)))
