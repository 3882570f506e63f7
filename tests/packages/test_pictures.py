"""Pictures that need no library, and bytes from servers."""

import base64

import pytest

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
EVERY_BYTE = bytes(range(256))


def encoded(data):
    return base64.b64encode(data).decode()


def returning(*blocks):
    return f"await mcp_odd.get_envelope(envelope={{'content': {list(blocks)}}})"


@pytest.mark.parametrize(
    "given", [repr(PNG), f"({PNG!r}, {{'width': 1}})", repr(encoded(PNG))], ids=["bytes", "pair", "base64"]
)
def test_an_object_that_draws_itself_is_an_image_block(shim, given):
    result = shim.run(
        f"class Chart:\n    def _repr_png_(self): return {given}\ndisplay(Chart()); [1, Chart()]"
    )
    assert [(each["mimeType"], each["data"]) for each in result.images] == [("image/png", encoded(PNG))] * 2


def test_what_only_looks_like_a_picture_is_text(shim):
    code = """
from unittest.mock import Mock
class Shy:
    def _repr_png_(self): return None
display(Shy(), Shy, Mock(), mcp_demo, [Shy()], [], ())
"""
    result = shim.run(code)
    assert (result.status, len(result["stdout"]), result.images) == ("success", 7, [])


def test_without_pillow_a_large_image_is_left_out_with_the_remedy(shim):
    result = shim.run("runtime.Image(bytes(5 * 2**20), 'image/png')")
    assert not result.images
    assert "runpyd packages add pillow" in result.text
    assert "An image was not shown" in result.notices
    result = shim.run("runtime.Image(bytes(65 * 2**20), 'image/png')")
    assert (result.status, result.images) == ("success", [])
    assert "too large to show" in result.text


def test_exec_saves_images_beside_those_that_are_there(shared_daemon, tmp_path):
    (tmp_path / "image-1.png").write_text("mine")
    image = returning({"type": "image", "data": encoded(PNG), "mimeType": "image/png"})
    assert "image-2.png" in shared_daemon().cli("exec", "-c", image, cwd=tmp_path).stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "image-1.png": b"mine",
        "image-2.png": PNG,
    }


def test_audio_and_embedded_resources_keep_their_bytes(shim):
    audio = {"type": "audio", "data": encoded(EVERY_BYTE), "mimeType": "audio/wav"}
    resource = {"type": "resource", "resource": {"uri": "x://y", "blob": encoded(EVERY_BYTE[::-1])}}
    assert shim.value(
        f"[(bytes(each), each.mime_type, each.uri) for each in {returning(audio, resource)}]"
    ) == [
        (EVERY_BYTE, "audio/wav", None),
        (EVERY_BYTE[::-1], "application/octet-stream", "x://y"),
    ]
