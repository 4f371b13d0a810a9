"""The widget in Chromium, on a shop's site that has another origin than the bot."""

import asyncio
import io
import os
import re
import shutil

import pytest
from aiohttp import web
from PIL import Image
from playwright.async_api import expect

from bot.channels.http import listening
from bot.llm.model import Writing
from bot.shop.orders.samples import EMAIL
from bot.store.tables import StoredFile, Visitor
from tests.support.web_chat import chromium, demo

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed."),
]
expect.set_options(timeout=60_000)

PHONE = {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True}
EMPTY = {"name": "a.txt", "mimeType": "text/plain", "buffer": b""}
SHOP_PAGE = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<title>Shop</title><style>button, span {{ color: red !important; font-size: 40px }}</style>
<h1>Lamps and teapots</h1><script src="{bot}/widget.js" async></script>"""


class Tab:
    def __init__(self, page, frame="iframe"):
        self.page, self.frame = page, page.frame_locator(frame)
        self.bubble = page.locator("sportello-chat > button")
        self.field = self.frame.get_by_role("textbox")

    async def say(self, text):
        await self.field.fill(text)
        await self.field.press("Enter")

    async def attach(self, files):
        """Uses the button, because the hidden input takes files before the page listens to it."""
        async with self.page.expect_file_chooser() as chooser:
            await self.frame.locator("#attach").click()
        await (await chooser.value).set_files(files)
        await expect(self.frame.locator("#tray")).not_to_be_empty()

    def message(self, words):
        return self.frame.locator("#messages > li").filter(has_text=words)

    async def sees(self, words):
        await expect(self.message(words)).to_be_visible()

    async def snap(self, name):
        """Saves a screenshot to look at, if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            await self.page.wait_for_timeout(1000)  # A foreign frame is painted late.
            await self.page.screenshot(path=f"{folder}/{name}.png", animations="disabled")


async def unavailable(*_):
    raise web.HTTPServiceUnavailable


@pytest.fixture
async def site(chat):
    async def shop_page(_):
        return web.Response(text=SHOP_PAGE.format(bot=chat.url), content_type="text/html")

    async with listening("127.0.0.1:0", [lambda router: router.add_get("/", shop_page)]) as port:
        await chat.start(web_sites=f"http://localhost:{port}")
        yield f"http://localhost:{port}"


@pytest.fixture
async def visit(chat, site):
    """Opens the shop's site. No page may raise an error, or load anything from a third party."""
    faults = []

    def check(request):
        if not request.url.removeprefix("blob:").startswith((site, chat.url, "http://127.0.0.1")):
            faults.append(request.url)

    async def open_tab(url=site, beside=None, **options):
        context = beside.page.context if beside else await browser.new_context(**options)
        page = await context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", check)
        await page.goto(url)
        return Tab(page)

    async with chromium() as browser:
        yield open_tab
    assert faults == []


async def test_a_refund_by_keyboard_and_its_verdict_as_an_unread_count(chat, visit):
    bench, tab = chat.bench, await visit()
    await expect(tab.bubble).to_have_accessible_name("Open the chat")
    assert await bench.rows(Visitor) == []
    assert await tab.page.evaluate("localStorage.length") == 0
    await tab.bubble.press("Enter")
    await expect(tab.frame.get_by_role("heading")).to_have_text("Lumen & <Co>")
    await expect(tab.field).to_be_focused()
    await tab.sees("automatic")
    await tab.snap("greeting")
    await tab.say("/refund 1002")
    await tab.sees("Which email")
    await tab.say(EMAIL)
    await expect(tab.frame.locator("#spoken")).to_contain_text("€60.00")
    await tab.snap("light")
    await tab.frame.get_by_role("button", name="Request refund").press("Enter")
    await expect(tab.field).to_be_focused()
    await tab.sees("asked an admin")
    await expect(tab.message("Request refund")).to_have_count(1)
    await tab.page.keyboard.press("Escape")
    await expect(tab.bubble).to_be_focused()

    await bench.channel.settle()
    await bench.admin.tap("Approve")
    await expect(tab.bubble).to_have_accessible_name("Open the chat. Unread messages: 1")
    await tab.page.reload()
    await expect(tab.bubble).to_have_text("1")
    await tab.snap("unread")
    await tab.bubble.click()
    await tab.sees("is approved")
    await tab.frame.get_by_role("button", name="Close the chat").click()
    await expect(tab.bubble).to_have_text("")


async def test_a_phone_in_the_dark_sends_a_photo_in_its_own_language(chat, visit):
    tab = await visit(color_scheme="dark", locale="it-IT", **PHONE)
    await tab.page.get_by_role("button", name="Apri la chat").tap()
    await expect(tab.field).to_have_attribute("placeholder", "Scrivi un messaggio")
    await expect(tab.frame.locator("#chat")).to_have_css("width", "390px")
    await expect(tab.frame.locator("#chat")).to_have_css("background-color", "rgb(23, 25, 30)")
    await tab.say("/human")
    await tab.sees("Ho passato la chat")
    Image.effect_noise((3000, 2000), 60).save(camera := io.BytesIO(), "JPEG")
    file = {"name": "rotta.jpg", "mimeType": "image/jpeg", "buffer": camera.getvalue()}
    await tab.attach(file)
    await tab.field.fill("È rotta")
    await expect(tab.frame.get_by_role("button", name="Rimuovi: rotta.jpg")).to_be_visible()
    await tab.snap("tray")
    await tab.frame.get_by_role("button", name="Invia", exact=True).tap()
    await expect(tab.message("È rotta").get_by_role("img", name="rotta.jpg")).to_be_visible()
    [stored] = await chat.bench.rows(StoredFile)
    assert Image.open(io.BytesIO(stored.data)).size == (2048, 1366)
    await chat.bench.until(lambda: any(each.file for each in chat.bench.admin.messages))
    await tab.attach(EMPTY)
    await tab.say("")
    await expect(tab.frame.get_by_role("alert")).to_contain_text("Il file è vuoto.")
    await tab.snap("phone")


async def test_a_reply_streams_and_all_that_is_written_stays_text(chat, visit):
    markup = "<img src=x onerror=alert(1)> [x](javascript:alert(1))"
    seen = asyncio.Event()

    async def slowly(_, listen):
        while not seen.is_set():
            listen(Writing("First **words**"))
            await asyncio.sleep(0.05)
        return f"First **words** 😀 `code` [docs](https://example.com/a) {markup}"

    chat.bench.agent()
    chat.bench.model.replies = [slowly]
    tab = await visit()
    await tab.bubble.click()
    await tab.say(f"**{markup}**")
    await expect(tab.frame.locator("#draft strong")).to_have_text("words")
    seen.set()
    reply = tab.message("First words").locator(".bubble")
    await expect(reply).to_have_text(f"First words 😀 code docs {markup}")
    await expect(reply.locator("code")).to_have_text("code")
    await expect(reply.locator("a")).to_have_attribute("href", "https://example.com/a")
    await expect(tab.frame.locator("#messages .mine .bubble")).to_have_text(f"**{markup}**")
    await expect(tab.frame.locator("img, #draft li")).to_have_count(0)


async def test_what_is_typed_during_a_restart_arrives_once(chat, site, visit):
    tab = await visit()
    await tab.bubble.click()
    await tab.say("/refund 1002")
    await tab.sees("Which email")
    await chat.stop()
    await tab.say(EMAIL)
    await expect(tab.frame.get_by_role("status")).to_contain_text("Reconnecting")
    await tab.snap("offline")
    await chat.bench.restart()
    await chat.start(web_sites=site)
    await tab.sees("€60.00")
    await expect(tab.frame.get_by_role("status")).to_be_empty()
    await tab.page.reload()
    await tab.sees("€60.00")
    await expect(tab.frame.locator(".mine .bubble")).to_have_text(["/refund 1002", EMAIL])


async def test_nothing_unsent_is_lost_silently_or_holds_up_the_rest(
    chat, visit, tmp_path, monkeypatch
):
    tab = await visit()
    await tab.bubble.click()
    (moved := tmp_path / "moved.pdf").write_bytes(b"%PDF-1")
    await tab.attach(moved)
    moved.unlink()
    await tab.say("")
    await tab.say("/refund 1002")
    await tab.sees("Which email")
    await expect(tab.frame.get_by_role("alert")).to_contain_text("attach it again")
    await tab.frame.get_by_role("button", name="Remove").click()

    # The server refuses, because an upload that the browser blocks can get through in a reload.
    monkeypatch.setattr(chat.bench.app.mailbox.files, "add", unavailable)
    moved.write_bytes(b"%PDF-1")
    await tab.attach(moved)
    await tab.say("My receipt")
    await tab.say(EMAIL)
    await tab.field.fill("Half a thou")
    await tab.page.wait_for_function("Object.values(sessionStorage).join().includes('Half a')")
    await tab.page.reload()
    await tab.sees("€60.00")
    await expect(tab.frame.locator("#unsent li")).to_have_text([re.compile("My receipt.*again")])
    await expect(tab.field).to_have_value("Half a thou")


async def test_leaving_on_a_shared_device_leaves_nothing_in_any_tab(chat, visit):
    first = await visit()
    second = await visit(beside=first)
    await first.bubble.click()
    await first.say(f"/refund 1002 {EMAIL}")
    await first.sees("€60.00")
    await expect(second.message("€60.00")).to_have_count(1)
    await second.bubble.click()
    for tab in second, first:
        await tab.attach(EMPTY)
        await tab.say("My address")
        await expect(tab.frame.get_by_role("alert")).to_be_visible()
        await tab.field.fill("My phone")

    first.page.on("dialog", lambda dialog: dialog.accept())
    await first.frame.get_by_role("button", name="More options").click()
    await first.snap("menu")
    await first.frame.get_by_role("button", name="Leave this chat").click()
    for tab in first, second:
        await expect(tab.frame.locator("#log li:not([inert])")).to_have_text([re.compile("Hello")])
        await expect(tab.field).to_have_value("")
    assert len(await chat.bench.rows(Visitor)) == 2


async def test_a_site_that_is_not_listed_cannot_embed_the_chat(chat, site, visit):
    page = (await visit(site.replace("localhost", "127.0.0.1"))).page
    await expect(page.locator("sportello-chat")).to_have_count(0)
    async with page.expect_console_message(lambda said: "frame-ancestors" in said.text):
        await page.set_content(f'<iframe src="{chat.url}/chat"></iframe>')
    assert await chat.bench.rows(Visitor) == []

    await page.goto(f"{chat.url}/chat")
    await expect(page.get_by_role("log")).to_contain_text("automatic")
    await Tab(page).snap("page")


async def test_the_demo_shows_both_sides_to_this_machine_alone(tmp_path):
    async with demo(tmp_path / "home") as url, chromium() as browser:
        assert url.startswith("http://127.0.0.1:")
        page = await browser.new_page()
        page.set_default_timeout(60_000)
        for header in {"Host": "shop.example"}, {"X-Forwarded-For": "192.0.2.1"}:
            assert (await page.request.get(f"{url}admin", headers=header)).status == 403
        await page.goto(url)
        customer, admin = (Tab(page, f"[name={each}]") for each in ("customer", "admin"))
        await customer.say(f"/refund 1002 {EMAIL}")
        await customer.frame.get_by_role("button", name="Request refund").click()
        await admin.frame.get_by_role("button", name="Approve", exact=True).first.click()
        await customer.sees("is approved")
        await page.get_by_role("button", name="/agent").click()
        await expect(customer.frame.get_by_role("button", name="Red Team")).to_be_visible()
        await customer.say("/human")
        await admin.message("would like to talk").get_by_role("button", name="Reply").first.click()
        await admin.say("Olga here.")
        await customer.sees("Olga here.")
        await customer.snap("demo")


async def test_a_refused_upload_can_be_removed_and_goes_with_forget(visit, monkeypatch):
    monkeypatch.setattr("bot.chat.transport.files.PERSON_QUOTA", 0)
    tab = await visit(**PHONE)
    await tab.bubble.tap()
    files = [EMPTY | {"name": name, "buffer": b"words"} for name in ("bill.txt", "secret.txt")]
    await tab.attach(files)
    await tab.field.press("Enter")
    refused = tab.frame.locator("#unsent > li")
    await expect(refused.get_by_role("button", name="Try again")).to_have_count(2)
    await tab.snap("refused")
    await refused.first.get_by_role("button", name="Remove").tap()
    await expect(refused).to_contain_text("secret.txt")
    await tab.say("/forget")
    await tab.frame.get_by_role("button", name="Erase").tap()
    await expect(refused).to_have_count(0)
    await tab.page.wait_for_function("!JSON.stringify(sessionStorage).includes('secret')")
