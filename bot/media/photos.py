"""This module converts a photo to the size and format that models accept."""

import base64
from functools import partial
from io import BytesIO

from bot.media import Unreadable, isolation

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
MAX_PIXELS = 50_000_000
MAX_SIDE = 30_000
"""Decoding and scaling cost memory for each row and column, however few pixels these hold."""
SIDE = 1024
LIMITS = isolation.Limits(seconds=30)


async def to_jpeg(data: bytes, sender: int | None = None) -> str:
    """Return a scaled, upright JPEG in base64, without metadata, or raise `Unreadable`."""
    jpeg = await isolation.parse(partial(converted, data), LIMITS, sender)
    return base64.b64encode(jpeg).decode()


def converted(data: bytes) -> bytes:
    """Return the JPEG. Call this only in the isolated parser."""
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = None  # The checks below are stricter, and name their limit.
    picture: Image.Image = Image.open(BytesIO(data), formats=("JPEG", "PNG", "WEBP"))
    if max(picture.size) > MAX_SIDE:
        raise Unreadable("side", MAX_SIDE)
    if picture.width * picture.height > MAX_PIXELS:
        raise Unreadable("pixels", MAX_PIXELS // 10**6)
    if picture.mode == "I;16":  # Converting 16-bit grey would clip it to white.
        picture = picture.point(lambda value: value / 256).convert("L")
    picture.thumbnail((SIDE, SIDE))
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    flat, jpeg = Image.new("RGB", upright.size, "white"), BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
