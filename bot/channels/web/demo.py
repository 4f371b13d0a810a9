"""`sportello demo --web`: a customer's chat and the admin's, side by side."""

import os
import sys
import threading
import webbrowser
from functools import partial

from aiohttp import web

from bot import business
from bot.business import Business
from bot.channels.web import pages, transcript
from bot.channels.web.channel import Web
from bot.channels.web.settings import WebSettings
from bot.chat.transport.channel import Capabilities
from bot.chat.transport.mailbox import Mailbox
from bot.locales import language_of, localize, t
from bot.shop.orders.samples import EMAIL
from bot.store.database import Database

ADMIN = "demo", "admin"
"""The admin's channel and id."""
EXAMPLES = "refund", "track", "claim", "faq", "person"


class Customer(Web):
    greeting = "/start shop"

    def add_routes(self, router: web.UrlDispatcher) -> None:
        super().add_routes(router)
        router.add_get("/", _both_sides)


class Admin(Web):
    name, path, greeting = ADMIN[0], "admin", "/pending"
    capabilities = Capabilities(knows_phone=False)

    def __init__(self, db: Database, mailbox: Mailbox, token: str) -> None:
        super().__init__(db, mailbox, WebSettings.model_construct(web_color="#334155"))
        self._token = token

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_get(f"/{self.path}", self._page)
        self._add_page_routes(router)

    async def _page(self, request: web.Request) -> web.Response:
        """The page holds the admin's token, so it is refused to a proxy and to a borrowed name."""
        is_proxied = any(each in request.headers for each in ("X-Forwarded-For", "Forwarded"))
        if is_proxied or request.url.host not in ("127.0.0.1", "localhost"):
            raise web.HTTPForbidden(text="The demo answers only at 127.0.0.1.")
        say = partial(localize, language=_language(request))
        name, subtitle = say(t("web_demo.inbox")), say(t("web_demo.inbox_subtitle"))
        return await self._pages.chat(
            request, token=self._token, can_reply=True, name=name, subtitle=subtitle
        )


async def sides(db: Database, mailbox: Mailbox, settings: WebSettings, language: str) -> list[Web]:
    """Return the two channels, and give the demo's shop a name."""
    shop = Business(business.name() or localize(t("web_demo.shop"), language), business.hours())
    business.use(lambda: shop)
    async with db.write() as tx:
        token = await transcript.add_visitor(tx, *ADMIN)
    return [Customer(db, mailbox, settings), Admin(db, mailbox, token)]


def open_browser(url: str) -> None:
    """Without a screen, `webbrowser` would start a text browser in the bot's own terminal."""
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _both_sides(request: web.Request) -> web.Response:
    language = _language(request)

    def say(key: str) -> str:
        return localize(t(f"web_demo.{key}", email=EMAIL), language)

    examples = [say(f"try_{each}") for each in EXAMPLES]
    return pages.page(
        "demo.html", language=language, say=say, examples=[*examples, EMAIL, "/agent"]
    )


def _language(request: web.Request) -> str:
    return language_of(request.headers.get("Accept-Language", "").partition(",")[0])
