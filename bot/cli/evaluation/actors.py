"""Plays the user's and the admin's part in a case."""

import time
from dataclasses import dataclass, field

from sqlalchemy import func, select

from bot.channels.in_memory import FakeUser
from bot.chat.transport.channel import OutgoingMessage
from bot.cli.app import App
from bot.cli.evaluation import shop
from bot.cli.evaluation.cases import Case, Turn
from bot.locales import Text, joined, localize, t
from bot.runtime import steps
from bot.runtime.actions import Attachment
from bot.runtime.agents.schema import HUMAN
from bot.store.tables import Run

MAX_TAPS = 12
"""A turn's `taps` end after this many, because the bot may be going round in a circle."""


@dataclass
class Actors:
    app: App
    case: Case
    user: FakeUser
    person_id: int
    admin: FakeUser
    transcript: list[str] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    asked_back: bool = False
    corrections: int = 0
    _heard: set[int] = field(default_factory=set)

    async def act(self, turn: Turn) -> list[OutgoingMessage]:
        """Play one turn, and return the bot's new messages to the user.

        Raise `LookupError` if the turn needs a button that the bot did not offer.
        """
        earlier = {message.id for message in self.user.messages}
        await shop.import_orders(self.app.db, self.case, turn.orders)
        if turn.tap:
            await self._tap(turn.tap)
        elif turn.admin_taps:
            self.transcript.append(f"admin> [{turn.admin_taps}]")
            await self.admin.tap(turn.admin_taps)
        elif turn.admin_says:
            self.transcript.append(f"admin> {turn.admin_says}")
            await self.admin.say(turn.admin_says)
        else:
            await self._say(turn)
        self._listen()
        wanted = self.case.taps if turn.taps is None else turn.taps
        for _ in range(MAX_TAPS):
            if not (label := next(filter(None, map(self._offered, wanted)), None)):
                break
            await self._tap(label)
        return [message for message in self.user.messages if message.id not in earlier]

    def is_offered_a_person(self) -> bool:
        """Return whether the bot's last message has a way to a person, as a button or in words."""
        name = self._intent_name(HUMAN)
        if self._offered(name) or self._offered(t("talk.something_else")):
            return True
        text = self.user.messages[-1].text if self.user.messages else ""
        return any(way in text for way in (*joined([name]).values(), "/human"))

    async def _say(self, turn: Turn) -> None:
        file = Attachment(turn.sends, f"{turn.sends}{len(self.waits)}") if turn.sends else None
        words = filter(None, [turn.sends and f"({turn.sends})", turn.say])
        self.transcript.append(f"user> {' '.join(words)}")
        async with self.app.db.read() as tx:
            earlier_run = await tx.scalar(select(func.max(Run.id))) or 0
        before, started = self.user.messages[-1:], time.monotonic()
        await self.user.say(turn.say or "", attachment=file)
        self.waits.append(time.monotonic() - started)
        self._listen()
        if turn.means and self.user.messages[-1:] != before:
            await self._reach_topic(turn.means, earlier_run)

    async def _reach_topic(self, intent_id: str, earlier_run: int) -> None:
        """Tap the intent if the bot asks back. If the bot has guessed wrongly, correct it."""
        new = select(Run).filter_by(person_id=self.person_id).where(Run.id > earlier_run)
        async with self.app.db.read() as tx:
            # A message with two wishes starts a run for each.
            routes = [steps.route_of(run) for run in await tx.scalars(new.order_by(Run.id))]
        if any(route and route.intent == intent_id for route in routes):
            return
        name = self._intent_name(intent_id)
        if not (routes and routes[-1]):
            if not (self._offered(name) or self._offered(t("run.more_intents"))):
                return  # The message has answered a question.
            self.asked_back = True
        self.corrections += 1
        for way in t("talk.other_topic"), t("talk.something_else"), t("run.more_intents"):
            if not self._offered(name) and (label := self._offered(way)):
                await self._tap(label)
        if label := self._offered(name):
            await self._tap(label)
        else:  # A message that has three buttons of its own invites the user to type.
            await self._say(Turn(say=localize(name, self.case.language)))

    def _intent_name(self, intent_id: str) -> Text:
        intents = self.app.services.agents.load(self.case.agent).intents
        return next(each.text("name") for each in intents if each.id == intent_id)

    def _offered(self, label: Text) -> str | None:
        """Return this label as the bot's last message shows it, if that has such a button."""
        spellings = joined([label]).values()
        shown = (x.label for last in self.user.messages[-1:] for row in last.buttons for x in row)
        return next((each for each in shown if each in spellings), None)

    async def _tap(self, label: str) -> None:
        self.transcript.append(f"user> [{label}]")
        await self.user.tap(label)
        self._listen()

    def _listen(self) -> None:
        """Add the bot's new messages to the transcript."""
        for name, actor in ("bot", self.user), ("card", self.admin):
            for message in actor.messages:
                if message.id not in self._heard:
                    self._heard.add(message.id)
                    labels = (f"[{button.label}]" for row in message.buttons for button in row)
                    self.transcript.append(" ".join([f"{name}>", message.text, *labels]))
