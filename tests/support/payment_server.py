"""What the Shopify, Stripe and WooCommerce servers share: a loopback port, and injected faults.

Each entry of `server.faults` breaks one request for a refund, in turn:

    "lose"     pay, then drop the connection
    "drop"     drop the connection without paying
    "hold"     pay, set `held`, and answer only after `release`
    "stall"    set `held`, and pay only after `release`, even if the client has gone
    "crash"    pay, then answer with a proxy's 502 page
    "refuse"   decline, as the service does

Set `down` to answer everything with 503. Set `stale_listing` to a number, and the answer to that
request for the list of refunds is made at once, but sent only after `release`.
"""

import asyncio
from collections import deque

from aiohttp import web

from tests.support import loopback


class PaymentServer:
    def __init__(self):
        self.faults = deque()
        self.down = False
        self.stale_listing = 0
        self.held = asyncio.Event()
        self.release = asyncio.Event()
        self.requests = []
        """The method and the path of each request."""
        self.url = None

    @property
    def posts(self):
        """How many requests to make a refund have arrived."""
        return sum(method == "POST" for method, _ in self.requests)

    async def __aenter__(self):
        app = web.Application(middlewares=[self._gate])
        app.add_routes(self._routes())
        self._runner, port = await loopback.serve(app, shutdown_timeout=1)
        self.url = f"http://127.0.0.1:{port}"
        return self

    async def __aexit__(self, *exc_info):
        self.release.set()
        await self._runner.cleanup()

    @web.middleware
    async def _gate(self, request, handler):
        self.requests.append((request.method, request.path))
        if self.down:
            return web.Response(status=503, text="<h1>Service Unavailable</h1>")
        refusal = self._authenticate(request)
        response = await handler(request) if refusal is None else refusal
        if request.method == "GET" and request.path.endswith("/refunds"):
            await self._listed()
        return response

    async def _listed(self):
        self.stale_listing -= 1
        if self.stale_listing == 0:
            await self._wait()

    async def _with_fault(self, request, pay):
        """Apply the next fault to a request, which `pay(fault)` carries out."""
        fault = self.faults.popleft() if self.faults else None
        if fault == "stall":
            await self._wait()
        response = web.Response() if fault == "drop" else pay(fault)
        if fault == "hold":
            await self._wait()
        if fault in ("lose", "drop"):
            request.transport.abort()
        if fault == "crash":
            return web.Response(status=502, text="<h1>Bad Gateway</h1>")
        return response

    async def _wait(self):
        self.held.set()
        await self.release.wait()
