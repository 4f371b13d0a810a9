"""Serves the chat's page, its files, and the script that puts the chat on the shop's site."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from aiohttp import web

from bot import business
from bot.channels.web.requests import MAX_CHARACTERS
from bot.channels.web.settings import WebSettings
from bot.chat.transport.files import MAX_BYTES, MB
from bot.locales import languages, t

STATIC = Path(__file__).with_name("static")
WIDGET_TEXTS = "title", "open", "open_unread", "close"
CHAT_TEXTS = (
    *("title", "subtitle", "close", "menu", "export", "forget", "leave", "leave_warning"),
    *("conversation", "you", "write", "attach", "send", "sending", "reply", "cancel_reply"),
    *("offline", "retry", "remove", "failed", "gone"),
    *("too_many", "too_long", "too_large", "empty", "unreadable"),
)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src blob: data:; media-src blob:; frame-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'"
)
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_PLACEHOLDERS = {name: f"{{{name}}}" for name in ("count", "megabytes", "characters")}
"""The browser fills these in."""
_templates = jinja2.Environment(loader=jinja2.FileSystemLoader(STATIC), autoescape=True)


class Pages:
    def __init__(self, settings: WebSettings, path: str) -> None:
        self._settings, self._path = settings, path

    async def chat(self, _: web.Request, **overrides: object) -> web.Response:
        config = self._config(CHAT_TEXTS) | {
            "path": self._path,
            "characters": MAX_CHARACTERS,
            "megabytes": MAX_BYTES // MB,
        }
        return page("chat.html", self._settings.web_sites, config=config | overrides)

    async def widget(self, _: web.Request) -> web.Response:
        script = f"({_source('widget.js')})({json.dumps(self._config(WIDGET_TEXTS))});\n"
        return _response(script, _TYPES[".js"], {"Cache-Control": "max-age=300"})

    def _config(self, keys: Iterable[str]) -> dict[str, Any]:
        texts = {key: t(f"web.{key}", **_PLACEHOLDERS) for key in keys}
        return {
            "name": business.name(),
            "color": self._settings.web_color,
            "ink": ink_on(self._settings.web_color),
            "sites": self._settings.web_sites,
            "texts": {x: {key: text[x] for key, text in texts.items()} for x in languages()},
        }


async def static(request: web.Request) -> web.Response:
    file = STATIC / request.match_info["name"]
    if not file.is_file():
        raise web.HTTPNotFound
    return _response(_source(file.name), _TYPES[file.suffix], {"Cache-Control": "no-cache"})


def page(template: str, sites: Iterable[str] = (), **values: object) -> web.Response:
    """Return a page that loads nothing from elsewhere, and that only these sites may frame."""
    headers = {
        "Content-Security-Policy": " ".join([_POLICY, *sites]),
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
    return _response(_templates.get_template(template).render(values), "text/html", headers)


def ink_on(color: str) -> str:
    """Return white if it has WCAG's contrast of 4.5 with a colour. Otherwise black has it."""
    red, green, blue = (
        each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4
        for each in (byte / 255 for byte in bytes.fromhex(color[1:]))
    )
    luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return "#fff" if 1.05 / (luminance + 0.05) >= 4.5 else "#000"


@cache
def _source(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _response(text: str, kind: str, headers: dict[str, str]) -> web.Response:
    response = web.Response(text=text, content_type=kind, headers=headers)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.enable_compression()
    return response
