"""Size images and audio from their headers. Nothing is fetched, and no body is decoded."""

import base64
import math
import re
import struct
from collections.abc import Callable
from functools import partial

from histwatch._model import Media

ImageRule = Callable[[int, int, str | None], int]  # width, height and detail to tokens

_UNSEEN_IMAGE = (512, 512)  # for an image sent by URL or id: small, so as not to crowd out what we can count
_MAX_JPEG_SEGMENTS = 256
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_AUDIO_TOKENS_PER_S = 10  # OpenAI's rate for input audio
_COMPRESSED_AUDIO_BYTES_PER_S = 16_000  # 128 kbit/s


def _tiles(base: int, per_tile: int, width: float, height: float, detail: str | None) -> int:
    if detail == "low":
        return base
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    across, down = (math.ceil(max(1, round(side * scale)) / 512) for side in (width, height))
    return base + per_tile * across * down


def _patches(factor: float, budget: int, width: float, height: float, detail: str | None) -> int:
    across, down = width / 32, height / 32
    if math.ceil(across) * math.ceil(down) > budget:
        scale = math.sqrt(budget / (across * down))
        across, down = across * scale, down * scale
        snap = min(max(1, int(across)) / across, max(1, int(down)) / down)  # a whole number along one side
        across, down = round(across * snap, 6), round(down * snap, 6)
    return math.ceil(min(budget, math.ceil(across) * math.ceil(down)) * factor) + 1


def _area(width: float, height: float, detail: str | None) -> int:
    scale = min(1, 1568 / max(width, height))
    return min(1600, math.ceil(width * height * scale**2 / 750))


# The first match wins. From OpenAI's vision guide, but for the gpt-5 factors, which are what it bills.
_IMAGE_RULES: tuple[tuple[str, ImageRule], ...] = (
    (r"gpt-4o-mini", partial(_tiles, 2833, 5667)),
    (r"gpt-4\.1-mini", partial(_patches, 1.62, 1536)),
    (r"gpt-4\.1-nano", partial(_patches, 2.46, 1536)),
    (r"(chat)?gpt-4", partial(_tiles, 85, 170)),
    (r"o4-mini", partial(_patches, 1.72, 1536)),
    (r"o[13]\b", partial(_tiles, 75, 150)),
    (r"gpt-5-nano", partial(_patches, 1.5, 1536)),
    (r"gpt-5(\.1)?(-chat|-codex|-pro|$)(?!-mini)", partial(_tiles, 70, 140)),
    (r"gpt-[5-9]", partial(_patches, 1.2, 1536)),
)


def image_rule(name: str) -> ImageRule:
    """For a bare model name. Other makers' models get Anthropic's rule."""
    return next((rule for pattern, rule in _IMAGE_RULES if re.match(pattern, name)), _area)


def media_tokens(media: Media, rule: ImageRule) -> int:
    if media.kind == "image":
        return rule(*(image_size(media.data or "") or _UNSEEN_IMAGE), media.detail)
    if media.kind == "audio" and media.data:
        return round(_audio_seconds(media.data) * _AUDIO_TOKENS_PER_S)
    return 0  # what a provider extracts from a file has little to do with the file's size


def image_size(data: str) -> tuple[int, int] | None:
    """The width and height of a PNG, GIF, WebP or JPEG image in base64 or a data URL."""
    try:
        size = _size_in_header(data)
    except (ValueError, struct.error):
        return None
    return (size[0], size[1]) if size and all(size) else None


def _size_in_header(data: str) -> tuple[int, ...] | None:
    head = _bytes_at(data, 0, 30)
    if head.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", head, 16)
    if head.startswith(b"GIF8"):
        return struct.unpack_from("<HH", head, 6)
    if head.startswith(b"\xff\xd8"):
        return _jpeg_size(data)
    if head[8:16] == b"WEBPVP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", head, 26))
    if head[8:16] == b"WEBPVP8L":
        (bits,) = struct.unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if head[8:16] == b"WEBPVP8X":
        return tuple(int.from_bytes(head[at : at + 3], "little") + 1 for at in (24, 27))
    return None


def _jpeg_size(data: str) -> tuple[int, int] | None:
    offset = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        lead, marker, length, _, height, width = struct.unpack(">BBHBHH", _bytes_at(data, offset, 9))
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            return width, height
        offset += 2 + length
    return None


def _audio_seconds(data: str) -> float:
    try:
        head = _bytes_at(data, 0, 32)
    except ValueError:
        return 0
    rate = int.from_bytes(head[28:32], "little") if head[8:16] == b"WAVEfmt " else 0
    return len(data) * 3 / 4 / (rate or _COMPRESSED_AUDIO_BYTES_PER_S)


def _bytes_at(data: str, offset: int, count: int) -> bytes:
    """Decode only these bytes: every four characters of base64 hold three."""
    body = data.find(",", 0, 256) + 1
    group, skip = divmod(offset, 3)
    start = body + 4 * group
    return base64.b64decode(data[start : start + 4 * math.ceil((skip + count) / 3)])[skip : skip + count]
