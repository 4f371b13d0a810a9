"""A strict Bot API server on loopback, with people who use it and faults to inject.

async with BotApi() as api:  # Give the bot `api.url` and `api.token`.
    ann = api.user(11, "Ann")
    ann.say("/agent")
    menu = await ann.expect("Choose")
    ann.tap(menu, "Red Team")
"""

import asyncio
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import get_args

from aiohttp import web

from bot.store.outbox import FileKind
from tests.support import loopback
from tests.support.bot_api_chats import ME, Chat, User
from tests.support.bot_api_methods import Methods, Refusal

TOKEN = f"{ME['id']}:AAH-loopback_0nly-n0t-a-real-t0ken42"
PATIENCE = 90
_TEXT_FIELDS = {
    "action",
    "url",
    "secret_token",
    "text",
    "caption",
    "callback_query_id",
    "language_code",
    "file_id",
}
_FILE_FIELDS = set(get_args(FileKind))


@dataclass
class Call:
    method: str
    params: dict
    at: float = field(default_factory=monotonic)
    result: object = None
    refusal: Refusal | None = None


@dataclass
class Fault:
    method: str
    when: Callable[[dict], bool]
    times: float
    after: bool
    """Do the work first, so that only the answer is lost."""
    refusal: Refusal | None
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    def end(self):
        self.times = 0
        self.released.set()


class BotApi:
    def __init__(self, *, flood_control=False, port=0):
        self.token = TOKEN
        self.flood_control = flood_control
        self.port = port
        self.webhook = False
        """The webhook's secret, if one is set."""
        self.webhook_info = {"url": "https://elsewhere.example/hook"}
        self.allowed_updates = None
        self.serves_files = True
        """Telegram's cloud serves files, and a self-hosted server does not."""
        self.folder = None
        """The working folder of a self-hosted server that runs with `--local`."""
        self.chats: dict[int, Chat] = {}
        self.calls: list[Call] = []
        self.updates: list[dict] = []
        """The bot has not confirmed these updates yet."""
        self.next_update_id = 1000
        self.taps: dict[str, bool] = {}
        """Each tap's id maps to whether the bot has answered it."""
        self.files: dict[str, bytes] = {}
        self.file_kinds: dict[str, str] = {}
        """A file that a person sent can be sent on only as the same kind."""
        self.menus: dict[tuple[int | None, str], dict[str, str]] = {}
        """The command menus, by chat and language."""
        self._faults: list[Fault] = []
        self._methods = Methods(self)
        self._change = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=50 << 20)
        app.router.add_post("/bot{token}/{method}", self._handle)
        app.router.add_get("/file/bot{token}/files/{name}", self._download)
        self._runner, self.port = await loopback.serve(app, self.port, handler_cancellation=True)
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def user(self, id, name="Ann", *, language="en", username=None) -> User:
        self.chats[id] = user = User(self, id, name, language, username)
        return user

    def group(self, id=-1001, *, kind="supergroup", admins=()) -> Chat:
        self.chats[id] = group = Chat(self, id, kind)
        group.admins = {admin.id for admin in admins}
        return group

    def push(self, **content) -> dict:
        """Queue any update, however malformed."""
        update = {"update_id": self.next_update_id, **content}
        self.next_update_id += 1
        self.updates.append(update)
        self.changed()
        return update

    def fail(self, method, code=502, text="Bad Gateway", *, times=1, after=False, when=None, **why):
        """Refuse the next calls. `why` becomes the answer's `parameters`, such as `retry_after`."""
        return self._add(method, when, times, after, Refusal(code, text, **why))

    def hold(self, method, *, times=1, after=False, when=None):
        """Leave the next calls unanswered, until the fault is ended or the caller hangs up."""
        return self._add(method, when, times, after, None)

    def called(self, method) -> list[Call]:
        return [call for call in self.calls if call.method == method]

    def refused(self) -> list[Call]:
        return [call for call in self.calls if call.refusal]

    async def until(self, condition, seconds=PATIENCE):
        """Wait for a condition, which may also be about things outside, and return its value."""
        deadline = monotonic() + seconds
        while not (value := condition()):
            if monotonic() > deadline:
                shown = "\n".join(f"{id}: {chat.texts}" for id, chat in self.chats.items())
                raise AssertionError(f"Waited in vain. The chats show:\n{shown}")
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await self.change()
        return value

    async def confirmed(self):
        """Wait until the bot has confirmed every update."""
        await self.until(lambda: not self.updates)

    def changed(self):
        self._change.set()
        self._change = asyncio.Event()

    async def change(self):
        await self._change.wait()

    def _add(self, method, when, times, after, refusal) -> Fault:
        self._faults.append(Fault(method, when or (lambda _: True), times, after, refusal))
        return self._faults[-1]

    async def _handle(self, request):
        form = await request.post()
        call = Call(request.match_info["method"], {k: _value(k, v) for k, v in form.items()})
        self.calls.append(call)
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            call.result = await self._answer(call)
            return web.json_response({"ok": True, "result": call.result})
        except Refusal as refusal:
            call.refusal = refusal
            if refusal.text.startswith("<"):
                return web.Response(status=refusal.code, text=refusal.text)
            return web.json_response(refusal.body(), status=refusal.code)
        finally:
            self.changed()

    async def _answer(self, call):
        faults = (f for f in self._faults if f.method == call.method and f.times > 0)
        fault = next((fault for fault in faults if fault.when(call.params)), None)
        if fault is None:
            return await self._perform(call)
        fault.times -= 1
        result = await self._perform(call) if fault.after else None
        fault.reached.set()
        self.changed()
        if fault.refusal:
            raise fault.refusal
        await fault.released.wait()
        return result if fault.after else await self._perform(call)

    async def _perform(self, call):
        if not hasattr(Methods, call.method):
            raise Refusal(404, "Not Found")
        method = getattr(self._methods, call.method)
        try:
            inspect.signature(method).bind(**call.params)
        except TypeError as error:
            raise Refusal(400, f"Bad Request: {error}") from None
        result = method(**call.params)
        return await result if inspect.isawaitable(result) else result

    async def _download(self, request):
        if request.match_info["token"] != self.token:
            raise web.HTTPUnauthorized
        if not self.serves_files:
            return web.json_response(Refusal(404, "Not Found").body(), status=404)
        return web.Response(body=self.files[request.match_info["name"]])


def _value(name, value):
    if isinstance(value, web.FileField):
        with value.file:
            return value.filename, value.file.read()
    return value if name in _TEXT_FIELDS | _FILE_FIELDS else json.loads(value)
