import base64
import io
import wave

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from histwatch._model import Media, Message
from histwatch._tokens.counter import counter_for
from histwatch._tokens.media import image_size


def image(size, kind="PNG", mode="L", **options):
    file = io.BytesIO()
    Image.new(mode, size).save(file, kind, **options)
    return base64.b64encode(file.getvalue()).decode()


def cost(media, model="gpt-4o"):
    return counter_for(model, "chat").message(Message("user", media=(media,))) - 4


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("PNG", "L", {}),
        ("GIF", "L", {}),
        ("JPEG", "L", {}),
        ("JPEG", "L", {"progressive": True, "icc_profile": b"x" * 100_001}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGB", {"lossless": True}),
        ("WEBP", "RGBA", {}),
    ],
)
def test_the_size_is_read_from_the_header(kind, mode, options):
    data = image((301, 77), kind, mode, **options)
    assert image_size(data) == image_size(f"data:image/x;base64,{data}") == (301, 77)


@pytest.mark.parametrize(
    ("model", "size", "detail", "billed"),
    [
        ("gpt-4o", (640, 480), None, 425),
        ("gpt-4o", (1024, 1024), "high", 765),
        ("gpt-4o", (2048, 4096), "high", 1105),
        ("gpt-4o", (2048, 4096), "low", 85),
        ("gpt-4o-mini", (640, 480), None, 14_167),
        ("gpt-4.1-mini", (640, 480), None, 488),
        ("gpt-4.1-mini", (1800, 2400), None, 2354),
        ("o4-mini", (640, 480), None, 517),
        ("gpt-5-2025-08-07", (640, 480), None, 350),
        ("gpt-5-mini", (640, 480), None, 361),
        ("gpt-5-nano", (640, 480), None, 451),
        ("claude-haiku-4-5", (1000, 1000), None, 1334),
    ],
)
def test_an_image_follows_its_models_formula(model, size, detail, billed):
    assert cost(Media("image", image(size), detail), model) == billed


def test_an_image_that_cannot_be_seen_counts_as_one_tile():
    assert cost(Media("image")) == cost(Media("image", "not base64 é")) == 255


def test_audio_is_sized_by_its_length():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 24_000, 0, "NONE", ""))
        sound.writeframes(bytes(3 * 48_000))
    assert cost(Media("audio", base64.b64encode(file.getvalue()).decode())) == 30


def test_a_file_is_never_counted_as_text():
    assert cost(Media("file", "QUJD" * 100_000)) == 0


@given(
    st.sampled_from([b"\x89PNG", b"GIF89a", b"\xff\xd8\xff", b"RIFF0000WEBPVP8X", b"RIFF0000WEBPVP8L"]),
    st.binary(min_size=8, max_size=40),
    st.sampled_from(["gpt-4o", "gpt-5-mini", "other"]),
)
def test_a_damaged_image_gets_a_plausible_size(start, rest, model):
    assert 0 < cost(Media("image", base64.b64encode(start + rest).decode()), model) < 2000
