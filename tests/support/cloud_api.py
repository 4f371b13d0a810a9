"""A strict WhatsApp Cloud API on the loopback interface, with the phones that write to it.

It refuses what Meta documents that it refuses, and keeps each refusal in `refusals`.
"""

import asyncio
import hashlib
import hmac
import itertools
import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import aiohttp
from aiohttp import web

from bot.clock import now
from tests.support import loopback

TOKEN, SECRET, VERIFY, PHONE_ID = "EAAloopback7token", "app-secret-77", "verify-77", "1065403522"
PATIENCE = 60
MB = 2**20
MEDIA = {
    "image": (5 * MB, {"image/jpeg", "image/png"}),
    "sticker": (500 * 2**10, {"image/webp"}),
    "video": (16 * MB, {"video/mp4", "video/3gpp"}),
    "audio": (16 * MB, {"audio/aac", "audio/amr", "audio/mp4", "audio/mpeg", "audio/ogg"}),
    "document": (100 * MB, {"application/pdf", "text/plain"}),
}


class GraphError(Exception):
    def __init__(self, code, details, status=400, **more):
        self.status = status
        self.error = {"message": f"(#{code}) Error", "type": "OAuthException", "code": code}
        self.error |= {"error_data": {"details": details}, **more}


def require(condition, details, code=131009):
    if not condition:
        raise GraphError(code, details)


def limited(holder, name, limit):
    text = holder.get(name)
    require(isinstance(text, str) and text.strip(), f"{name} is required", 131008)
    require(len(text) <= limit, f"{name} is over {limit} characters")
    return text


def choices_of(interactive):
    """Check an interactive message, and return its choices as (id, whole label)."""
    limited(interactive["body"], "text", 1024)
    for name in {"header", "footer"} & interactive.keys():
        limited(interactive[name], "text", 60)
    action = interactive["action"]
    if interactive["type"] == "button":
        replies = [each["reply"] for each in action["buttons"] if each["type"] == "reply"]
        require(1 <= len(replies) == len(action["buttons"]) <= 3, "Invalid buttons count")
        choices = [(limited(each, "id", 256), limited(each, "title", 20)) for each in replies]
        require(len({title for _, title in choices}) == len(choices), "Duplicate button title")
    else:
        require(interactive["type"] == "list", "Unknown interactive type")
        limited(action, "button", 20)
        choices = []
        for row in (row for section in action["sections"] for row in section["rows"]):
            label = limited(row, "title", 24)
            label = limited(row, "description", 72) if "description" in row else label
            choices.append((limited(row, "id", 200), label))
        require(1 <= len(choices) <= 10, "Invalid rows count")
    require(len(dict(choices)) == len(choices), "Duplicate id")
    return choices


def signature(body, secret=SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


def envelope(*values, phone_id=PHONE_ID):
    """Return a webhook's body, with one entry for each value."""
    common = {"messaging_product": "whatsapp", "metadata": {"phone_number_id": phone_id}}
    entries = [{"id": "1", "changes": [{"field": "messages", "value": common | x}]} for x in values]
    return {"object": "whatsapp_business_account", "entry": entries}


@dataclass
class Message:
    id: str
    kind: str
    """The message's type. An interactive one is a `button` or a `list`."""
    text: str = ""
    choices: list = field(default_factory=list)
    file: bytes | None = None
    filename: str | None = None

    @property
    def labels(self):
        return [label for _, label in self.choices]


class CloudApi:
    def __init__(self, webhook=None):
        self.webhook, self.token = webhook, TOKEN
        self.phones, self.media, self.refusals, self.typing = [], {}, [], []
        self.templates = {("order_news", "en_US"), ("order_news", "it")}
        self.failures = []
        """Each of the next messages fails with one of these errors."""
        self.fails_late = False
        """A refusal of a well-formed message comes as a status, before the response has arrived."""
        self.download_url = None
        self._ids, self._statuses = itertools.count(1), []

    @property
    def env(self):
        values = {"TOKEN": TOKEN, "PHONE_ID": PHONE_ID, "SECRET": SECRET, "VERIFY": VERIFY}
        return {f"SPORTELLO_WHATSAPP_{k}": v for k, v in (values | {"URL": self.url}).items()}

    @property
    def is_reporting(self):
        return not all(each.done() for each in self._statuses)

    async def __aenter__(self):
        app = web.Application(middlewares=[self._checked], client_max_size=101 * MB)
        app.router.add_post("/v26.0/{phone}/messages", self._messages)
        app.router.add_post("/v26.0/{phone}/media", self._upload)
        app.router.add_get("/v26.0/{id}", self._object)
        app.router.add_get("/attachments", self._download)
        self._runner, port = await loopback.serve(app)
        self.url = f"http://127.0.0.1:{port}"
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        return self

    async def __aexit__(self, *_):
        for status in self._statuses:
            status.cancel()
        await self.http.close()
        await self._runner.cleanup()

    def phone(self, name="Ann", number="393331234567"):
        """With no `number`, the person has a username and hides their phone number."""
        self.phones.append(phone := Phone(self, f"IT.1349{next(self._ids)}", name, number))
        return phone

    def new_id(self):
        return f"wamid.HBg{next(self._ids)}=="

    def store(self, data, media_type):
        self.media[media_id := str(9000 + next(self._ids))] = data, media_type, now()
        return media_id

    async def post(self, body, signed=signature):
        """Post a webhook once, and return the status."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        headers |= {"X-Hub-Signature-256": signed(body)} if signed else {}
        async with self.http.post(self.webhook, data=body, headers=headers) as response:
            return response.status

    async def deliver(self, body):
        """Post a webhook until it is confirmed."""
        async with asyncio.timeout(PATIENCE):
            while True:
                with suppress(aiohttp.ClientError):
                    if await self.post(body) == 200:
                        return
                await asyncio.sleep(0.05)

    @web.middleware
    async def _checked(self, request, handler):
        try:
            if (given := request.headers.get("Authorization")) != f"Bearer {self.token}":
                raise GraphError(190, f"Malformed access token {given}", 401)
            if request.match_info.get("phone", PHONE_ID) != PHONE_ID:
                raise GraphError(100, "Object does not exist", error_subcode=33)
            try:
                return await handler(request)
            except (KeyError, TypeError, ValueError) as error:
                raise GraphError(100, f"Invalid parameter {error!r}") from None
        except GraphError as error:
            self.refusals.append(error.error)
            return web.json_response({"error": error.error}, status=error.status)

    async def _messages(self, request):
        body = await request.json()
        require(body["messaging_product"] == "whatsapp", "Invalid messaging_product", 100)
        if body.get("status") == "read":
            require(any(body["message_id"] in each.sent for each in self.phones), "Unknown id")
            self.typing.append(body["message_id"])
            return web.json_response({"success": True})
        message, phone = self.read(body), self._recipient(body)
        try:
            if self.failures:
                raise self.failures.pop(0)
            is_open = phone.wrote_at and now() - phone.wrote_at < timedelta(hours=24)
            require(is_open or message.kind == "template", "More than 24 hours passed", 131047)
            phone.messages.append(message)
        except GraphError as error:
            if not self.fails_late:
                raise
            self._statuses.append(asyncio.create_task(phone.fail(message, error)))
            await asyncio.wait(self._statuses[-1:], timeout=0.05)
        return web.json_response(
            {"messaging_product": "whatsapp", "messages": [{"id": message.id}]}
        )

    def _recipient(self, body):
        for phone in self.phones:
            if body.get("recipient") == phone.user_id or body.get("to", "") == phone.number:
                return phone
        raise GraphError(131026, "Message undeliverable")

    def read(self, body):
        """Check a request, and return the message that a phone would show."""
        kind, message_id = body["type"], self.new_id()
        content = body[kind]
        if kind == "text":
            return Message(message_id, kind, limited(content, "body", 4096))
        if kind == "interactive":
            choices = choices_of(content)
            return Message(message_id, content["type"], content["body"]["text"], choices)
        if kind == "template":
            name, code = content["name"], content["language"]["code"]
            require((name, code) in self.templates, f"{name} does not exist in {code}", 132001)
            return Message(message_id, kind, f"{name} {code}")
        (data, media_type, _), (limit, types) = self.media[content["id"]], MEDIA[kind]
        require(len(data) <= limit, "The media is too large", 131053)
        require(kind == "document" or media_type in types, "Wrong media type", 131053)
        require(kind == "document" or "filename" not in content, "Unexpected key filename", 100)
        require(kind not in ("audio", "sticker") or "caption" not in content, "Unexpected key", 100)
        caption = limited(content, "caption", 1024) if "caption" in content else ""
        return Message(message_id, kind, caption, [], data, content.get("filename"))

    async def _upload(self, request):
        form = await request.post()
        require(form["messaging_product"] == "whatsapp", "Invalid messaging_product", 100)
        with form["file"].file as file:
            data, media_type = file.read(), form["file"].content_type
        limits = [limit for limit, types in MEDIA.values() if media_type in types]
        require(limits, f"Unsupported type {media_type}", 100)
        require(len(data) <= limits[0], "The file is too large", 100)
        return web.json_response({"id": self.store(data, media_type)})

    async def _object(self, request):
        proof = hmac.new(SECRET.encode(), self.token.encode(), "sha256").hexdigest()
        is_proved = request.query.get("appsecret_proof", proof) == proof
        require(is_proved, "Invalid appsecret_proof provided in the API argument", 100)
        if (object_id := request.match_info["id"]) == PHONE_ID:
            details = {"verified_name": "Bottega", "display_phone_number": "+39 02 1234 5678"}
            return web.json_response({"id": PHONE_ID, **details})
        data, media_type, stored_at = self.media.get(object_id, (None, None, now()))
        if data is None or now() - stored_at > timedelta(days=7):
            raise GraphError(100, "Object does not exist", error_subcode=33)
        url = f"{self.url}/attachments?mid={object_id}&ext={int(now().timestamp()) + 300}"
        found = {"url": self.download_url or url, "mime_type": media_type, "file_size": len(data)}
        return web.json_response({"id": object_id, **found})

    async def _download(self, request):
        if int(request.query["ext"]) < now().timestamp():
            raise web.HTTPNotFound
        data, media_type, _ = self.media[request.query["mid"]]
        return web.Response(body=data, headers={"Content-Type": media_type})


@dataclass
class Phone:
    api: CloudApi
    user_id: str
    name: str
    number: str | None
    messages: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    wrote_at: object = None
    last_webhook: dict | None = None

    def value(self, kind, content, **more):
        """Return the part of a webhook that has one new message of this person's."""
        self.wrote_at = now()
        self.sent.append(message_id := self.api.new_id())
        contact = {"profile": {"name": self.name}, "user_id": self.user_id}
        message = {"id": message_id, "from_user_id": self.user_id, "timestamp": _timestamp()}
        if self.number:
            contact["wa_id"] = message["from"] = self.number
        return {"contacts": [contact], "messages": [message | {"type": kind, kind: content} | more]}

    async def send(self, kind, content, **more):
        self.last_webhook = envelope(self.value(kind, content, **more))
        await self.repeat()

    async def repeat(self):
        await self.api.deliver(self.last_webhook)

    async def say(self, text, **more):
        await self.send("text", {"body": text}, **more)

    async def send_file(self, kind, data, media_type, **more):
        media = {"id": self.api.store(data, media_type), "mime_type": media_type}
        await self.send(kind, media | {"sha256": hashlib.sha256(data).hexdigest()} | more)

    async def tap(self, label):
        """Tap the newest choice that contains this text. WhatsApp never removes an old one."""
        for message in reversed(self.messages):
            for choice, title in message.choices:
                if label.casefold() in title.casefold():
                    kind = f"{message.kind}_reply"
                    reply = {"type": kind, kind: {"id": choice, "title": title}}
                    return await self.send("interactive", reply, context={"id": message.id})
        raise LookupError(f"There is no choice {label!r} in {self.messages[-1:]}.")

    async def fail(self, message, error):
        """Report that a message which was accepted has not been delivered."""
        self.messages = [each for each in self.messages if each is not message]
        status = {"id": message.id, "status": "failed", "timestamp": _timestamp()}
        status |= {"recipient_user_id": self.user_id, "errors": [error.error]}
        self.last_webhook = envelope({"statuses": [status]})
        await self.repeat()


def _timestamp():
    return str(int(now().timestamp()))
