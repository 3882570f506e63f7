import contextlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runpyd_runtime.wire import MAX_FRAME, Frame, Kind, Splitter, WireError, encode
from tests.support.strategies import json_objects, seeded

messages = st.tuples(st.sampled_from(Kind), json_objects, st.binary(max_size=200))


@seeded
@given(st.lists(messages, max_size=5), st.integers(1, 64))
def test_frames_survive_however_the_stream_is_cut(sent, step):
    stream, splitter = b"".join(encode(*message) for message in sent), Splitter()
    frames = [
        frame
        for start in range(0, len(stream), step)
        for frame in splitter.feed(stream[start : start + step])
    ]
    assert [(frame.kind, frame.body(), frame.blob) for frame in frames] == sent


@seeded
@given(messages, st.data())
def test_a_damaged_frame_gives_an_object_or_a_wire_error(message, data):
    stream = bytearray(encode(*message))
    stream[data.draw(st.integers(0, len(stream) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(WireError):
        assert all(isinstance(frame.body(), dict) for frame in Splitter().feed(stream))


def test_an_oversized_frame_is_refused_by_its_header_alone():
    header = encode(Kind.DONE)[:3] + struct.pack(">II", MAX_FRAME, 1)
    with pytest.raises(WireError, match="over the limit of 64 MiB"):
        Splitter().feed(header)
    with pytest.raises(WireError, match="over the limit"):
        encode(Kind.DONE, {}, bytes(MAX_FRAME))


@pytest.mark.parametrize("text", [b"[]", b"{", b"\xff", b"[" * 100_000])
def test_a_body_must_be_a_json_object(text):
    with pytest.raises(WireError):
        Frame(Kind.DONE, text).body()


def test_half_a_surrogate_pair_arrives_as_the_replacement_character():
    (frame,) = Splitter().feed(encode(Kind.DONE, {"text": "a\ud83d 😀 \\ud83d"}))
    assert frame.body() == {"text": "a\ufffd 😀 \\ud83d"}
