"""The methods of the loopback Bot API, with Telegram's limits and its words for refusing.

A method takes only the fields named here, so `parse_mode`, for one, is refused.
"""

import asyncio
import re
from collections import defaultdict
from contextlib import suppress
from inspect import Parameter, Signature
from time import monotonic

from tests.support.bot_api_chats import ME, Message

DOWNLOAD_LIMIT = 20 * 1024 * 1024
IMAGES = (b"\x89PNG", b"\xff\xd8\xff", b"RIFF", b"GIF8")
ENTITIES = {"bold", "italic", "strikethrough", "code", "pre", "text_link", "blockquote"}
NOT_MODIFIED = (
    "message is not modified: specified new message content and reply markup are exactly the "
    "same as a current content and reply markup of the message"
)
# Calls and seconds. Telegram publishes "about one a second" for a chat, with unstated bursts.
FLOOD_LIMITS = {
    "all": [(30, 1)],
    "chat": [(8, 1), (18, 10)],
    "group": [(20, 60)],
    "edits": [(20, 60)],
    "drafts": [(20, 5), (40, 30)],
}


class Refusal(Exception):
    def __init__(self, code, text, **parameters):
        super().__init__(code, text)
        self.code, self.text, self.parameters = code, text, parameters

    def body(self):
        extra = {"parameters": self.parameters} if self.parameters else {}
        return {"ok": False, "error_code": self.code, "description": self.text, **extra}


def require(condition, complaint):
    if not condition:
        raise Refusal(400, f"Bad Request: {complaint}")


def file_method(kind, has_caption=True):
    """Return the method that sends a file. Its signature names the file's field after `kind`."""
    optional = {"message_thread_id": 0, "reply_markup": None}
    if has_caption:
        optional |= {"caption": "", "caption_entities": ()}
    fields = dict.fromkeys(["self", "chat_id", kind], Parameter.empty) | optional
    signature = Signature(
        [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=v) for name, v in fields.items()]
    )

    def method(self, *args, **named):
        given = optional | signature.bind(self, *args, **named).arguments
        place = given["chat_id"], given["message_thread_id"]
        look = given.get("caption", ""), given.get("caption_entities", ()), given["reply_markup"]
        return self._send_file(kind, given[kind], *place, *look)

    method.__signature__ = signature
    return method


class Methods:
    def __init__(self, api):
        self._api = api
        self._newest_poll = None
        self._history = defaultdict(list)

    def getMe(self):
        return ME

    async def getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        api = self._api
        api.allowed_updates = allowed_updates
        if api.webhook:
            raise Refusal(
                409,
                "Conflict: can't use getUpdates method while webhook is active; "
                "use deleteWebhook to delete the webhook first",
            )
        if offset <= api.next_update_id + 10:
            api.updates[:] = [update for update in api.updates if update["update_id"] >= offset]
        self._newest_poll = poll = object()
        api.changed()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not api.updates and self._newest_poll is poll:
                    await api.change()
        if self._newest_poll is not poll:
            raise Refusal(
                409,
                "Conflict: terminated by other getUpdates request; "
                "make sure that only one bot instance is running",
            )
        return api.updates[: min(limit, 100)]

    def setWebhook(self, url, secret_token, allowed_updates=None):
        require(url.startswith("https://"), "bad webhook: An HTTPS URL must be provided")
        require(re.fullmatch(r"[\w-]{1,256}", secret_token), "secret token is invalid")
        self._api.webhook, self._api.allowed_updates = secret_token, allowed_updates
        self._api.webhook_info["url"] = url
        self._api.changed()
        return True

    def getWebhookInfo(self):
        info = self._api.webhook_info if self._api.webhook else {"url": ""}
        pending = len(self._api.updates)
        return {"has_custom_certificate": False, "pending_update_count": pending} | info

    def deleteWebhook(self, drop_pending_updates=False):
        self._api.webhook = False
        if drop_pending_updates:
            self._api.updates.clear()
        return True

    def sendMessage(
        self,
        chat_id,
        text,
        entities=(),
        message_thread_id=0,
        reply_markup=None,
        link_preview_options=None,
        disable_notification=False,
    ):
        require(text, "message text is empty")
        require(text.strip(), "text must be non-empty")
        require(len(text) <= 4096, "message is too long")
        return self._send(chat_id, message_thread_id, text, entities, reply_markup)

    def _send_file(self, kind, file, chat_id, topic, caption, entities, reply_markup):
        require(contents := self._contents(file), "file must be non-empty")
        require(kind != "photo" or contents.startswith(IMAGES), "IMAGE_PROCESS_FAILED")
        require(self._api.file_kinds.get(file, kind) == kind, "type of file mismatch")
        return self._send(chat_id, topic, caption, entities, reply_markup, kind=kind, file=file)

    sendPhoto = file_method("photo")
    sendVideo = file_method("video")
    sendDocument = file_method("document")
    sendVoice = file_method("voice")
    sendAudio = file_method("audio")
    sendAnimation = file_method("animation")
    sendVideoNote = file_method("video_note", has_caption=False)
    sendSticker = file_method("sticker", has_caption=False)

    def sendMessageDraft(
        self, chat_id, draft_id, text="", entities=(), message_thread_id=0, can_stop=False
    ):
        chat = self._chat(chat_id, message_thread_id)
        require(chat.kind == "private", "TEXTDRAFT_PEER_INVALID")
        require(draft_id, "RANDOM_ID_INVALID")
        require(len(text) <= 4096, "message is too long")
        checked_entities(text, entities)
        self._spend(chat, "drafts")
        chat.draft, chat.stoppable_draft = text, draft_id if can_stop else None
        return True

    def sendChatAction(self, chat_id, action, message_thread_id=0):
        require(action == "typing", "wrong parameter action in request")
        self._spend(self._chat(chat_id, message_thread_id), "drafts")
        return True

    def editMessageText(
        self,
        text,
        chat_id=None,
        message_id=None,
        entities=(),
        reply_markup=None,
        link_preview_options=None,
    ):
        message = self._message(chat_id, message_id, "edit")
        require(message.kind == "text", "there is no text in the message to edit")
        require(text.strip(), "message text is empty")
        require(len(text) <= 4096, "MESSAGE_TOO_LONG")
        return self._edit(message, text, entities, reply_markup)

    def editMessageCaption(
        self, chat_id=None, message_id=None, caption="", caption_entities=(), reply_markup=None
    ):
        message = self._message(chat_id, message_id, "edit")
        require(message.kind != "text", "there is no caption in the message to edit")
        require(len(caption) <= 1024, "MEDIA_CAPTION_TOO_LONG")
        return self._edit(message, caption, caption_entities, reply_markup)

    def deleteMessage(self, chat_id, message_id):
        self._message(chat_id, message_id, "delete").deleted = True
        return True

    def answerCallbackQuery(self, callback_query_id):
        require(
            self._api.taps.get(callback_query_id) is False,
            "query is too old and response timeout expired or query ID is invalid",
        )
        self._api.taps[callback_query_id] = True
        return True

    def getChatMember(self, chat_id, user_id):
        user = self._api.chats[user_id].profile
        if user_id in self._chat(chat_id).admins:
            return {"status": "creator", "user": user, "is_anonymous": False}
        return {"status": "member", "user": user}

    def getFile(self, file_id):
        require(file_id in self._api.files, "invalid file_id")
        contents, path = self._api.files[file_id], f"files/{file_id}"
        if self._api.folder:
            path = self._api.folder / self._api.token / path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        else:
            require(len(contents) <= DOWNLOAD_LIMIT, "file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": str(path)}

    def setMyCommands(self, commands, scope=None, language_code=""):
        require(len(commands) <= 100, "BOT_COMMANDS_TOO_MUCH")
        for entry in commands:
            require(re.fullmatch("[a-z0-9_]{1,32}", entry["command"]), "BOT_COMMAND_INVALID")
            require(1 <= len(entry["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        menu = {entry["command"]: entry["description"] for entry in commands}
        self._api.menus[self._audience(scope, language_code)] = menu
        return True

    def deleteMyCommands(self, scope=None, language_code=""):
        self._api.menus.pop(self._audience(scope, language_code), None)
        return True

    def _audience(self, scope, language):
        require(re.fullmatch("([a-z]{2})?", language), "invalid language code specified")
        if scope and scope["type"] in ("all_group_chats", "all_chat_administrators"):
            return scope["type"], language
        return self._chat(scope["chat_id"]).id if scope else None, language

    def _chat(self, chat_id, topic=0):
        chat = self._api.chats.get(chat_id)
        require(chat, "chat not found")
        if chat.migrated_to:
            text = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, text, migrate_to_chat_id=chat.migrated_to)
        if chat.forbidden:
            raise Refusal(403, f"Forbidden: {chat.forbidden}")
        require(not topic or topic in chat.topics, "message thread not found")
        return chat

    def _message(self, chat_id, message_id, verb):
        found = [message for message in self._chat(chat_id).messages if message.id == message_id]
        require(found, f"message to {verb} not found")
        return found[0]

    def _contents(self, file):
        if isinstance(file, tuple):
            return file[1]
        require(file in self._api.files, "wrong file identifier/HTTP URL specified")
        return self._api.files[file]

    def _send(self, chat_id, topic, text, entities, markup, **file):
        chat = self._chat(chat_id, topic)
        require(not file or len(text) <= 1024, "message caption is too long")
        look = text, checked_entities(text, entities), _keyboard(markup)
        self._spend(chat, "all", "chat", "group")
        chat.sent.append(Message(chat, chat.new_id(), *look, topic, **file))
        chat.draft = None
        return chat.sent[-1].json()

    def _edit(self, message, text, entities, markup):
        look = text, checked_entities(text, entities), _keyboard(markup)
        self._spend(message.chat, "all", "chat", "group", "edits")
        require(look != (message.text, message.entities, message.keyboard), NOT_MODIFIED)
        message.text, message.entities, message.keyboard = look
        return message.json()

    def _spend(self, chat, *allowances):
        if not self._api.flood_control:
            return
        now = monotonic()
        histories = {
            name: self._history[name, name == "all" or chat.id]
            for name in allowances
            if name != "group" or chat.kind != "private"
        }
        for name, history in histories.items():
            for calls, seconds in FLOOD_LIMITS[name]:
                if len(history) >= calls and (wait := history[-calls] + seconds - now) > 0:
                    wait = int(wait) + 1
                    raise Refusal(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        for history in histories.values():
            history.append(now)


def checked_entities(text, entities):
    edges = {0}
    position = 0
    for character in text:
        position += 2 if ord(character) > 0xFFFF else 1
        edges.add(position)
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        require(entity["type"] in ENTITIES, "can't parse entities: unsupported type")
        require(start < end <= position, f"entity beginning at {start} ends after the end of text")
        require({start, end} <= edges, "entity is in a middle of a UTF-16 symbol")
        if entity["type"] == "text_link":
            require(re.match(r"(?i)https?://[^/]+\.", entity["url"]), "wrong HTTP URL")
    return list(entities)[:100]


def _keyboard(markup):
    rows = markup.get("inline_keyboard", []) if markup else []
    for button in (button for row in rows for button in row):
        require(button["text"], "text buttons are unallowed in the inline keyboard")
        require(1 <= len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
        require(button.get("style") in (None, "danger", "success", "primary"), "invalid style")
    return rows
