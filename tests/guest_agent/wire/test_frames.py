import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskcell_guest.wire.frames import BOUNDARY, MAX_ENCODED, MAX_PAYLOAD, Frame, Kind, Noise, Parser

# Mostly the bytes that framing gives a meaning to.
STEM = BOUNDARY[:-1]
meaningful = st.sampled_from([BOUNDARY, STEM, STEM + b"\xfd", STEM[:2], STEM[2:], STEM[4:], b"\xfb", b"\xfd"])
awkward = st.lists(meaningful | st.binary(max_size=3), max_size=12).map(b"".join)
numbers = st.integers(0, 2**32 - 1) | st.just(int.from_bytes(STEM[:4]))
frames = st.builds(Frame, st.sampled_from(Kind), numbers, awkward)


def parse(data, step):
    parser = Parser()
    return [found for at in range(0, len(data), step) for found in parser.feed(data[at : at + step])]


@given(st.lists(frames), st.integers(1, 200))
def test_frames_come_back_however_the_bytes_are_cut(sent, step):
    assert parse(b"".join(map(bytes, sent)), step) == sent


@given(awkward, frames, st.integers(1, 200))
def test_a_frame_is_found_after_any_garbage(garbage, frame, step):
    assert parse(garbage + bytes(frame), step)[-1] == frame


@given(frames, frames, st.data())
def test_half_a_frame_is_noise_and_spares_the_next(first, second, data):
    cut = data.draw(st.integers(len(BOUNDARY) + 1, len(bytes(first)) - len(BOUNDARY) - 1))
    noise, found = parse(bytes(first)[:cut] + bytes(second), 7)
    assert isinstance(noise, Noise)
    assert found == second


@given(st.lists(awkward | frames.map(bytes)).map(b"".join), st.integers(1, 50))
def test_any_bytes_parse_the_same_in_any_portions(data, step):
    assert parse(data, step) == Parser().feed(data)


@given(frames)
def test_a_payload_cannot_pass_for_a_frame(inner):
    outer = Frame(Kind.DATA, 1, bytes(inner))
    assert parse(bytes(outer), 3) == [outer]


def test_the_largest_frame_fits_even_if_all_of_it_is_escaped():
    frame = Frame(Kind.DATA, 1, (STEM * MAX_PAYLOAD)[:MAX_PAYLOAD])
    assert parse(bytes(frame), 65536) == parse(bytes(frame), len(bytes(frame)) - 1) == [frame]
    with pytest.raises(ValueError, match="do not fit"):
        bytes(Frame(Kind.DATA, 1, bytes(MAX_PAYLOAD + 1)))


def test_an_endless_frame_is_not_held():
    parser, found = Parser(), []
    for _ in range(100):
        found += parser.feed(b"x" * 65536)
        assert parser.held <= MAX_ENCODED
    assert found == [Noise("a frame is too long")]
    assert parser.feed(bytes(Frame(Kind.EOF, 1))) == [Frame(Kind.EOF, 1)]
