import base64
from io import BytesIO

import pytest
from PIL import Image

from bot.media import Unreadable, photos
from tests.support.files import picture, png


async def converted(data):
    return Image.open(BytesIO(base64.b64decode(await photos.to_jpeg(data))))


@pytest.mark.parametrize(
    ("size", "named"),
    [
        ((1, 49_000_000), "30,000 pixels a side"),
        ((49_000_000, 1), "30,000 pixels a side"),
        ((20_000, 20_000), "50 megapixels"),
    ],
)
async def test_a_huge_picture_is_refused_for_the_limit_that_it_passes(size, named):
    with pytest.raises(Unreadable) as caught:
        await photos.to_jpeg(png(*size, depth=1))
    assert named in caught.value.text["en"]


async def test_a_thin_picture_within_the_limits_is_scaled():
    assert (await converted(png(1, photos.MAX_SIDE))).size == (1, 1024)


async def test_sixteen_bit_grey_keeps_its_shade():
    Image.new("I;16", (3000, 30), 0x8000).save(file := BytesIO(), "PNG")
    assert (await converted(file.getvalue())).getpixel((5, 5)) == (128, 128, 128)


@pytest.mark.parametrize("data", [picture(format="TIFF"), picture(format="PNG")[:60]], ids=range(2))
async def test_another_format_or_half_a_file_is_damaged(data):
    with pytest.raises(Unreadable, match="damaged"):
        await photos.to_jpeg(data)
