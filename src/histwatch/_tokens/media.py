"""Size images and audio from their headers. Nothing is fetched, and no body is decoded."""

import base64
import math
import re
import struct
from collections.abc import Callable
from functools import partial

from histwatch._guard import ours
from histwatch._model import Media

ImageRule = Callable[[int, int, str | None], int]  # width, height and detail to tokens

_UNSEEN_IMAGE = (512, 512)  # for an image sent by URL or id: small, so as not to crowd out what we can count
_MAX_JPEG_SEGMENTS = 256
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_AUDIO_TOKENS_PER_S = 10  # OpenAI's rate for input audio
_COMPRESSED_AUDIO_BYTES_PER_S = 16_000  # 128 kbit/s


# From OpenAI's vision guide. Sizes are in pixels.
_TILE_SIDE = 512
_TILED_LONG_SIDE = 2048
_TILED_SHORT_SIDE = 768
_PATCH_SIDE = 32
_MAX_PATCHES = 1536

# From Anthropic's vision guide.
_AREA_LONG_SIDE = 1568
_PIXELS_PER_TOKEN = 750
_MAX_AREA_TOKENS = 1600


def _tiles(width: float, height: float, detail: str | None, *, base: int, per_tile: int) -> int:
    if detail == "low":
        return base
    scale = min(1, _TILED_LONG_SIDE / max(width, height), _TILED_SHORT_SIDE / min(width, height))
    across = math.ceil(max(1, round(width * scale)) / _TILE_SIDE)
    down = math.ceil(max(1, round(height * scale)) / _TILE_SIDE)
    return base + per_tile * across * down


def _patches(width: float, height: float, detail: str | None, *, per_patch: float) -> int:
    across = width / _PATCH_SIDE
    down = height / _PATCH_SIDE
    if math.ceil(across) * math.ceil(down) > _MAX_PATCHES:
        scale = math.sqrt(_MAX_PATCHES / (across * down))
        across *= scale
        down *= scale
        # The image shrinks a little more, until one side is a whole number of patches.
        shrink = min(max(1, int(across)) / across, max(1, int(down)) / down)
        across = round(across * shrink, 6)
        down = round(down * shrink, 6)
    patches = min(_MAX_PATCHES, math.ceil(across) * math.ceil(down))
    return math.ceil(patches * per_patch) + 1


def _area(width: float, height: float, detail: str | None) -> int:
    scale = min(1, _AREA_LONG_SIDE / max(width, height))
    return min(_MAX_AREA_TOKENS, math.ceil(width * height * scale**2 / _PIXELS_PER_TOKEN))


# The first match wins. From the makers' vision guides, but for the gpt-5 factors, which are what it bills.
_IMAGE_RULES: tuple[tuple[str, ImageRule], ...] = (
    (r"gpt-4o-mini", partial(_tiles, base=2833, per_tile=5667)),
    (r"gpt-4\.1-mini", partial(_patches, per_patch=1.62)),
    (r"gpt-4\.1-nano", partial(_patches, per_patch=2.46)),
    (r"(chat)?gpt-4", partial(_tiles, base=85, per_tile=170)),
    (r"o4-mini", partial(_patches, per_patch=1.72)),
    (r"o[13]\b", partial(_tiles, base=75, per_tile=150)),
    (r"gpt-5-nano", partial(_patches, per_patch=1.5)),
    (r"gpt-5(\.1)?(-chat|-codex|-pro|$)(?!-mini)", partial(_tiles, base=70, per_tile=140)),
    (r"gpt-[5-9]", partial(_patches, per_patch=1.2)),
    (r"claude", _area),
)


def image_rule(name: str) -> tuple[str, ImageRule]:
    """The pattern that a bare model name matches, and its rule. For other models, Anthropic's is a guess."""
    for pattern, rule in _IMAGE_RULES:
        if re.match(pattern, name):
            return pattern, rule
    return "", _area


def media_tokens(media: Media, rule: ImageRule) -> int:
    if media.kind == "image":
        width, height = image_size(media.data or "") or _UNSEEN_IMAGE
        return rule(width, height, media.detail)
    if media.kind == "audio" and media.data:
        return round(_audio_seconds(media.data) * _AUDIO_TOKENS_PER_S)
    return 0  # what a provider extracts from a file has little to do with the file's size


def image_size(data: str) -> tuple[int, int] | None:
    """The width and height of a PNG, GIF, WebP or JPEG image in base64 or a data URL."""
    try:
        size = _size_in_header(data)
    except ours(ValueError, struct.error):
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
    except ours(ValueError):
        return 0
    rate = int.from_bytes(head[28:32], "little") if head[8:16] == b"WAVEfmt " else 0
    return len(data) * 3 / 4 / (rate or _COMPRESSED_AUDIO_BYTES_PER_S)


def _bytes_at(data: str, offset: int, count: int) -> bytes:
    """Decode only these bytes: every four characters of base64 hold three."""
    body = data.find(",", 0, 256) + 1
    group, skip = divmod(offset, 3)
    start = body + 4 * group
    return base64.b64decode(data[start : start + 4 * math.ceil((skip + count) / 3)])[skip : skip + count]
