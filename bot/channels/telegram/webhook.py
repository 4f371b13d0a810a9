"""Receives Telegram's updates over HTTP.

Telegram repeats an update until it gets status 200, so 200 is sent only after the commit.
"""

from http import HTTPStatus
from typing import NoReturn

from aiohttp import web

from bot.channels import http
from bot.channels.telegram.client import Client
from bot.channels.telegram.receiver import Receiver
from bot.channels.telegram.registration import Registration
from bot.clock import now

HEADER = "X-Telegram-Bot-Api-Secret-Token"


class Webhook:
    def __init__(self, client: Client, registration: Registration) -> None:
        self._client, self._registration = client, registration
        self._receiver: Receiver | None = None

    def add_routes(self, router: web.UrlDispatcher) -> None:
        """Take every path that no other channel has, because the owner's proxy may change it."""
        router.add_post("/{path:.*}", self._handle)

    async def serve(self, receiver: Receiver) -> NoReturn:
        self._receiver = receiver
        try:
            await self._registration.keep()
        finally:
            self._receiver = None

    async def _handle(self, request: web.Request) -> web.Response:
        if not http.is_secret(request.headers.get(HEADER, ""), self._client.webhook_secret):
            return web.Response(status=HTTPStatus.FORBIDDEN)
        try:
            update = await request.json()
        except (ValueError, RecursionError):
            return web.Response(status=HTTPStatus.BAD_REQUEST)
        if self._receiver is None:  # This process cannot reach Telegram, but another one may.
            return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
        await http.committed(self._receiver.take([update]))
        self._registration.delivered_at = now()
        return web.Response()
