"""This module converts a photo to the size and format that models accept."""

import base64
from io import BytesIO

from bot.media import Unreadable

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
MAX_PIXELS = 50_000_000
SIDE = 1024


def to_jpeg(data: bytes) -> str:
    """Return a scaled, upright JPEG in base64, without metadata, or raise `Unreadable`."""
    from PIL import Image, ImageOps

    jpeg = BytesIO()
    try:
        picture = Image.open(BytesIO(data), formats=("JPEG", "PNG", "WEBP"))
        if picture.width * picture.height > MAX_PIXELS:
            raise Unreadable("large")
        picture.thumbnail((SIDE, SIDE))
        upright = ImageOps.exif_transpose(picture).convert("RGBA")
        flat = Image.new("RGB", upright.size, "white")
        flat.paste(upright, mask=upright)
        flat.save(jpeg, "JPEG", quality=85)
    except Image.DecompressionBombError:
        raise Unreadable("large") from None
    except (OSError, ValueError, SyntaxError):
        raise Unreadable("damaged") from None
    return base64.b64encode(jpeg.getvalue()).decode()
