"""The people and groups of the loopback Bot API: what they do, and what they see."""

import re
import time
from dataclasses import dataclass, field

ME = {"id": 4242, "is_bot": True, "first_name": "Desk", "username": "desk_bot"}
ANONYMOUS = {"id": 1087968824, "is_bot": True, "first_name": "Group"}


@dataclass(eq=False)
class Message:
    """One of the bot's messages, as it looks now."""

    chat: "Chat" = field(repr=False)
    id: int
    text: str
    entities: list = field(default_factory=list)
    keyboard: list = field(default_factory=list)
    topic: int = 0
    kind: str = "text"
    file: tuple[str, bytes] | str | None = field(default=None, repr=False)
    """The name and contents of an upload, or the id of a file that Telegram had."""
    deleted: bool = False

    @property
    def buttons(self) -> dict[str, dict]:
        return {button["text"]: button for row in self.keyboard for button in row}

    @property
    def styled(self) -> list[tuple[str, str]]:
        """Each entity's type, and the text under it."""
        units = self.text.encode("utf-16-le")
        spans = [(e["type"], e["offset"] * 2, e["length"] * 2) for e in self.entities]
        return [(kind, units[at : at + size].decode("utf-16-le")) for kind, at, size in spans]

    def json(self) -> dict:
        words = {"text" if self.kind == "text" else "caption": self.text}
        return self.chat.envelope(self.id, ME, self.topic) | words


class Chat:
    def __init__(self, api, id, kind):
        self.api, self.id, self.kind = api, id, kind
        self.admins: set[int] = set()
        self.topics: set[int] = set()
        self.sent: list[Message] = []
        """All that the bot ever sent here."""
        self.draft: str | None = None
        self.stoppable_draft: int | None = None
        self.forbidden: str | None = None
        self.migrated_to: int | None = None
        self._last_id = 0
        self._expected: set[Message] = set()

    @property
    def messages(self) -> list[Message]:
        return [message for message in self.sent if not message.deleted]

    @property
    def texts(self) -> list[str]:
        return [message.text for message in self.messages]

    async def expect(self, pattern="", *, button=None, **patience) -> Message:
        """The first message that matches and was not returned before, once there is one."""

        def match():
            for message in self.messages:
                if (
                    message not in self._expected
                    and re.search(pattern, message.text)
                    and (button is None or any(button in label for label in message.buttons))
                ):
                    return message
            return None

        message = await self.api.until(match, **patience)
        self._expected.add(message)
        return message

    def write(self, author, text=None, *, topic=0, reply_to=None, **fields) -> dict:
        """Send the bot a message from `author`, or with None from an anonymous admin."""
        message = self.envelope(self.new_id(), author.profile if author else ANONYMOUS, topic)
        if author is None:
            message["sender_chat"] = self.json()
        if text is not None:
            message["text"] = text
            if command := re.match(r"/\w+(@\w+)?", text, re.ASCII):
                message["entities"] = [
                    {"type": "bot_command", "offset": 0, "length": command.end()}
                ]
        if topic:
            self.topics.add(topic)
            created = {"forum_topic_created": {"name": "Topic", "icon_color": 7322096}}
            message["reply_to_message"] = self.envelope(topic, ME, topic) | created
        if reply_to:
            message["reply_to_message"] = (
                reply_to if isinstance(reply_to, dict) else reply_to.json()
            )
        return self.api.push(message=message | fields)

    def kick(self):
        self.forbidden = f"bot was kicked from the {self.kind} chat"

    def migrate(self, new_id) -> "Chat":
        """Become a supergroup, without the service messages that tell of it."""
        self.migrated_to = new_id
        return self.api.group(new_id)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def json(self) -> dict:
        return {"id": self.id, "type": self.kind, "title": "Group"}

    def envelope(self, message_id, author, topic=0) -> dict:
        thread = {"message_thread_id": topic, "is_topic_message": True} if topic else {}
        date = int(time.time())
        return {
            "message_id": message_id,
            "date": date,
            "chat": self.json(),
            "from": author,
        } | thread


class User(Chat):
    """A person, and their private chat with the bot."""

    def __init__(self, api, id, name, language, username):
        super().__init__(api, id, "private")
        self.profile = {"id": id, "is_bot": False, "first_name": name, "language_code": language}
        if username:
            self.profile["username"] = username

    def say(self, text=None, **fields) -> dict:
        self.forbidden = None
        return self.write(self, text, **fields)

    def upload(self, kind, contents, *, name=None, **fields) -> dict:
        """Send a message of one of the kinds that have a file."""
        ref = f"file{len(self.api.files)}"
        self.api.files[ref], self.api.file_kinds[ref] = contents, kind
        file = {"file_id": ref, "file_unique_id": ref, "file_size": len(contents)}
        thumbnail = {"file_id": "thumb", "file_unique_id": "thumb", "width": 90, "height": 60}
        shapes = {
            "photo": [thumbnail, file | {"width": 900, "height": 600}],
            "document": file | {"file_name": name or ref},
            "video": file | {"width": 900, "height": 600, "duration": 2},
            "voice": file | {"duration": 2},
            "audio": file | {"duration": 2, "file_name": "song.mp3"},
            "video_note": file | {"length": 240, "duration": 2},
            "animation": file | {"width": 90, "height": 60, "duration": 2},
            "sticker": file | {"emoji": "👍"},
        }
        if kind == "animation":
            fields["document"] = shapes["document"]
        return self.say(**{kind: shapes[kind]}, **fields)

    def tap(self, message: Message, label="", *, data=None) -> str:
        """Tap the first button whose label holds `label`, in any chat. Returns the tap's id."""
        if data is None:
            matches = [button for text, button in message.buttons.items() if label in text]
            assert matches, f"No {label!r} among {list(message.buttons)}"
            data = matches[0]["callback_data"]
        tap_id = str(7_000_000 + len(self.api.taps))
        self.api.taps[tap_id] = False
        query = {"id": tap_id, "from": self.profile, "chat_instance": str(message.chat.id)}
        self.api.push(callback_query=query | {"message": message.json(), "data": data})
        return tap_id

    async def open_item(self, listing: Message, number: int):
        """Tap a request's number in /pending, and wait until the message has become its card."""
        self.tap(listing, str(number))
        await self.api.until(lambda: any("Approve" in label for label in listing.buttons))

    def stop_draft(self):
        """Tap the stop button of the draft on the screen."""
        assert self.stoppable_draft and "stopped_message_generation" in self.api.allowed_updates
        stopped = {"chat": self.json(), "draft_id": self.stoppable_draft}
        self.api.push(stopped_message_generation=stopped)

    def block(self):
        self.forbidden = "bot was blocked by the user"

    def json(self) -> dict:
        return {"id": self.id, "type": "private", "first_name": self.profile["first_name"]}
