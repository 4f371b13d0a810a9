"""The bot in a terminal, where one person plays both the user and the admin."""

import asyncio
import os
import sys
import threading
import uuid
from dataclasses import dataclass, field

from bot.chat.events import Author, ButtonPressed, Event, MessageReceived
from bot.chat.transport.channel import Capabilities, OutgoingMessage, RenderedButton
from bot.chat.transport.mailbox import Mailbox
from bot.locales import localize, t
from bot.store.chat_key import ChatKey

NAME = "terminal"
USER, ADMIN = "-1", "-2"
BUTTON_LIFETIME_LINES = 2
"""After this many typed lines, a number no longer taps an earlier button."""
_ROLES = {USER: "user", ADMIN: "admin"}
_CONTROLS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n"), ord("\t")})


@dataclass
class _View:
    """One of the two chats. Its messages stay in the outbox while the other is on screen."""

    buttons: dict[int, tuple[int, RenderedButton]] = field(default_factory=dict)
    """The buttons that a number taps, each with its message's id."""
    lines_since: int = 0
    """How many lines have been typed since those buttons were shown."""
    announced: bool = False


class Terminal:
    name = NAME
    capabilities = Capabilities()

    def __init__(self, mailbox: Mailbox, language: str) -> None:
        self._mailbox, self._language = mailbox, language
        self._views = {USER: _View(), ADMIN: _View()}
        self._me = USER
        self._streamed = ""
        self._prompted = False
        self._screen = asyncio.Lock()

    async def serve(self) -> None:
        """Run until /quit, or until the input has ended and all of it is answered."""
        self._note("welcome")
        async with asyncio.TaskGroup() as tasks:
            showing = [tasks.create_task(self._show_messages()), tasks.create_task(self._stream())]
            lines = _input_lines()
            while (line := await lines.get()) is not None:
                # With piped input, wait for the bot's answer before each line, as a person would.
                if not sys.stdin.isatty() and line.strip() != "/stop":
                    await self._wait_until_idle()
                    self._write(f"{line}\n")
                if line.strip() in ("/quit", "/exit"):
                    break
                async with self._screen:
                    self._prompted = False
                    await self._act(line.strip())
                await self._deliver()
            else:
                await self._wait_until_idle()
                self._write("\n")
            for task in showing:
                task.cancel()

    async def fetch(self, ref: str) -> bytes:
        raise OSError("The terminal takes no files.")

    async def _act(self, line: str) -> None:
        if line in ("/user", "/admin"):
            self._me = ADMIN if line == "/admin" else USER
            self._views[self._me].announced = False
            self._note(f"now_{_ROLES[self._me]}")
        elif line:
            await self._mailbox.accept([self._event(line)])

    def _event(self, line: str) -> Event:
        buttons, key = self._views[self._me].buttons, uuid.uuid4().hex
        chat_key = ChatKey(NAME, self._me)
        author = Author(id=self._me, name=_ROLES[self._me].title(), language=self._language)
        if line in map(str, buttons):
            message_id, tapped = buttons[int(line)]
            self._forget_buttons(message_id)
            return ButtonPressed(key=key, chat_key=chat_key, author=author, data=tapped.data)
        view = self._views[self._me]
        view.lines_since += 1
        if view.lines_since > BUTTON_LIFETIME_LINES:
            buttons.clear()
        return MessageReceived(key=key, chat_key=chat_key, author=author, text=line)

    async def _wait_until_idle(self) -> None:
        with self._mailbox.watch_activity() as changes:
            while not await self._deliver():
                await changes.wait()

    async def _show_messages(self) -> None:
        with self._mailbox.watch_activity() as changes:
            while True:
                await self._deliver()
                await changes.wait()

    async def _deliver(self) -> bool:
        """Show the pending messages, and return whether the bot has nothing left to do."""
        async with self._screen:
            idle = not await self._mailbox.busy()
            messages = await self._mailbox.pending(NAME)
            for message in messages:
                hidden = message.transient or message.deleted
                # A printed line cannot change, so of several edits only the last is shown.
                shown = message.chat_key.external_id == self._me and (
                    idle or message.remote_id is None
                )
                if shown and not hidden:
                    self._print(message)
                if shown or hidden:
                    await self._mailbox.mark_delivered(message, str(message.id))
            other = USER if self._me == ADMIN else ADMIN
            news = any(x.chat_key.external_id == other and not x.transient for x in messages)
            if idle and news and not self._views[other].announced:
                self._views[other].announced = True
                self._note(f"for_{_ROLES[other]}")
            if idle and not self._prompted:
                self._write(f"\n{localize(t(f'terminal.{_ROLES[self._me]}'), self._language)}> ")
                self._prompted = True
            return idle

    def _print(self, message: OutgoingMessage) -> None:
        buttons = self._views[self._me].buttons
        edit = message.remote_id is not None
        self._forget_buttons(message.id)
        if edit and not message.buttons and self._me == USER:
            return  # The edit only removed the buttons.
        if self._streamed and message.text.strip().startswith(self._streamed.strip()):
            self._write(f"{message.text.strip()[len(self._streamed.strip()) :]}\n")
            self._streamed = ""
        else:
            if edit:
                self._note("edited")
            self._say(message.text)
        if message.file and message.file.path:
            self._write(message.file.content or f"  ({message.file.path})\n")
        if message.buttons and self._views[self._me].lines_since:
            buttons.clear()
            self._views[self._me].lines_since = 0
        for button in (button for row in message.buttons for button in row):
            number = max(buttons, default=0) + 1
            buttons[number] = message.id, button
            self._write(f"  [{number}] {button.label}\n")

    def _forget_buttons(self, message_id: int) -> None:
        buttons = self._views[self._me].buttons
        for number in [number for number, (owner, _) in buttons.items() if owner == message_id]:
            del buttons[number]

    async def _stream(self) -> None:
        with self._mailbox.watch_drafts() as changes:
            while True:
                await changes.wait()
                for draft in self._mailbox.drafts.values():
                    text = (draft.text or "").strip()
                    mine = draft.chat_key == ChatKey(NAME, self._me)
                    if mine and text.startswith(self._streamed):
                        self._write(text[len(self._streamed) :])
                        self._streamed = text

    def _note(self, key: str) -> None:
        self._say(localize(t(f"terminal.{key}"), self._language))

    def _say(self, text: str) -> None:
        self._write(f"\n{text}\n" if self._streamed or self._prompted else f"{text}\n")
        self._streamed, self._prompted = "", False

    def _write(self, text: str) -> None:
        """Print text without control characters, which a terminal would obey."""
        print(text.translate(_CONTROLS), end="", flush=True)


def _input_lines() -> asyncio.Queue[str | None]:
    """Read standard input in a daemon thread, from its own handle, so that it cannot block exit."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    def read() -> None:
        with os.fdopen(os.dup(sys.stdin.fileno()), errors="replace") as stream:
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line.rstrip("\n"))
        loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return lines
