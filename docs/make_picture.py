"""Make the README's picture, by taking a refund through `sportello demo --web` in Chromium.

python -m docs.make_picture
"""

import asyncio
import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.async_api import Page

from bot.shop.orders.samples import EMAIL
from tests.support.web_chat import chromium, demo


async def request_refund(page: Page) -> None:
    customer, admin = (page.frame_locator(f"[name={each}]") for each in ("customer", "admin"))
    await customer.get_by_role("log").get_by_text("How can I help").wait_for()
    await page.get_by_role("button", name="return order 1002").click()
    await customer.get_by_role("log").get_by_text("Which email").wait_for()
    await page.get_by_role("button", name=EMAIL).click()
    await customer.get_by_role("button", name="Request refund").click()
    await customer.get_by_role("log").get_by_text("asked an admin").wait_for()
    await admin.get_by_role("button", name="Approve", exact=True).wait_for()


async def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        async with demo(home) as url, chromium() as browser:
            size = {"width": 1280, "height": 760}
            page = await browser.new_page(viewport=size, device_scale_factor=1.5, locale="en-GB")
            page.set_default_timeout(120_000)
            await page.goto(url)
            await request_refund(page)
            await page.mouse.move(0, 0)
            picture = Image.open(io.BytesIO(await page.screenshot(animations="disabled")))
    picture.quantize(dither=Image.Dither.NONE).save(Path(__file__).with_name("demo.png"))


if __name__ == "__main__":
    asyncio.run(main())
