"""Loads the parts of a prompt: the system prompt, facts, summary, pinned messages and turns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from babel.dates import format_date
from sqlalchemy import Select, bindparam, select

from bot.clock import now
from bot.llm.model import Message
from bot.locales import language_of, t
from bot.locales.catalogue import ENGLISH
from bot.runtime.agents import characters
from bot.runtime.agents.schema import Agent
from bot.runtime.prompt.history import StoredMessage, message_of
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Chat, Conversation, Fact, HistoryMessage, Person

ACK = "Understood."
_MAX_OPENING_MESSAGES = 400
_FACTS = "Things that I asked you to remember about me, with the day I said them:"

_PERSON_OF_CHAT = (
    select(Person.time_zone, Person.language, Fact.created_at, Fact.text)
    .join_from(Person, Chat, people.OWN_CHAT)
    .join(Conversation)
    .outerjoin(Fact, Fact.person_id == Person.id)
    .where(Conversation.id == bindparam("id"))
    .order_by(Fact.id)
)
_COLUMNS = [getattr(HistoryMessage, name) for name in StoredMessage._fields]
_UNSUMMARISED = (
    select(Conversation.summary, Conversation.summarised_through, *_COLUMNS)
    .outerjoin_from(
        Conversation,
        HistoryMessage,
        (HistoryMessage.conversation_id == Conversation.id)
        & (HistoryMessage.id > Conversation.summarised_through),
    )
    .where(Conversation.id == bindparam("id"))
    .order_by(HistoryMessage.id)
)

Turn = Sequence[StoredMessage]
"""A turn is a user's message and its answers. It is dropped whole, calls and results together."""


@dataclass(frozen=True)
class PromptParts:
    prompt: str
    opening: Sequence[Turn]
    summary: str
    pins: Sequence[str]
    """These are the pinned messages of turns that have been summarised."""
    turns: Sequence[Turn]
    summarised_through: int
    facts: Sequence[str] = ()
    """What the person asked to have remembered, each with its date."""
    greeting: Sequence[Message] = ()
    """The turn in which a character has greeted the person."""
    now: datetime | None = None
    """If the agent is told the date, this is the present time."""
    zone: ZoneInfo | None = None
    """The person's time zone. Without one, the days are this machine's."""
    language: str = ENGLISH
    """The date is in the person's own language, which changes more rarely than their chat's."""

    def messages(self) -> list[Message]:
        """Return the messages, with the most stable parts first, to keep the KV cache valid."""
        system = [Message("system", self.prompt)] if self.prompt.strip() else []
        facts = [_FACTS + "".join(f"\n- {fact}" for fact in self.facts)] if self.facts else []
        opening = [*_as_turn(facts), *self.greeting, *messages_of(self.opening)]
        return [*system, *opening, *self._notes(), *self._dated_turns()]

    def without(self, count: int) -> "PromptParts":
        """Return these parts without the oldest turns. Their pinned messages are kept."""
        gone = [line for turn in self.turns[:count] for line in turn]
        return replace(
            self,
            pins=[*self.pins, *(line.text for line in gone if line.pinned)],
            turns=self.turns[count:],
            summarised_through=gone[-1].id if gone else self.summarised_through,
        )

    def _dated_turns(self) -> list[Message]:
        """Put the date before each day's first turn. A new day then only adds to the prompt."""
        if self.now is None:
            return messages_of(self.turns)
        days: dict[date, list[Turn]] = {}
        day = date.min
        for turn in self.turns:
            day = max(day, turn[0].created_at.astimezone(self.zone).date())
            days.setdefault(day, []).append(turn)
        days.setdefault(self.now.astimezone(self.zone).date(), [])
        return [x for day in days for x in (*self._date_turn(day), *messages_of(days[day]))]

    def _date_turn(self, day: date) -> list[Message]:
        written = format_date(day, "full", locale=self.language)
        said, heard = t("model.today", day=written), t("model.understood")
        return [Message("user", said[self.language]), Message("assistant", heard[self.language])]

    def _notes(self) -> list[Message]:
        notes = [f"Summary of our conversation so far:\n{self.summary}"] if self.summary else []
        return _as_turn([*notes, *(f"Keep this in mind:\n{pin}" for pin in self.pins)])


def _as_turn(notes: Sequence[str]) -> list[Message]:
    """Return notes as a turn, so that the system prompt is the same in all of an agent's chats."""
    if not notes:
        return []
    return [Message("user", "\n\n".join(notes)), Message("assistant", ACK)]


async def with_person(
    tx: Tx, conversation_id: int, agent: Agent, parts: PromptParts
) -> PromptParts:
    """Add the facts and the date of the person whose private chat this is. A group has no facts."""
    if not (agent.uses_memory or agent.date):
        return parts
    rows = (await tx.execute(_PERSON_OF_CHAT, {"id": conversation_id})).all()
    zone = ZoneInfo(rows[0].time_zone) if rows and rows[0].time_zone else None
    known = (row for row in rows if row.text and agent.uses_memory)
    facts = [f"{row.created_at.astimezone(zone):%Y-%m-%d}: {row.text}" for row in known]
    language = language_of(rows[0].language if rows else None)
    return replace(
        parts, facts=facts, now=now() if agent.date else None, zone=zone, language=language
    )


async def greeting_for(tx: Tx, conversation_id: int, agent: Agent) -> list[Message]:
    whose = (
        select(Chat.language, Person.name)
        .join_from(Chat, Conversation)
        .outerjoin(Person, people.OWN_CHAT)
    )
    language, name = (await tx.execute(whose.where(Conversation.id == conversation_id))).one()
    return characters.opening(agent, language, name)


async def first_turns(tx: Tx, conversation_id: int, count: int) -> list[Turn]:
    rows = await tx.execute(_select_history(conversation_id).limit(_MAX_OPENING_MESSAGES))
    return [*_turns(map(StoredMessage._make, rows))[:count]]


async def load_prompt_parts(
    tx: Tx, conversation_id: int, prompt: str, opening: Sequence[Turn]
) -> PromptParts:
    rows = (await tx.execute(_UNSUMMARISED, {"id": conversation_id})).all()
    summary, through = rows[0][:2]
    start = opening[-1][-1].id if opening else 0
    pins = []
    if through > start:
        summarised = HistoryMessage.id > start, HistoryMessage.id <= through
        pinned = _select_history(conversation_id).where(HistoryMessage.pinned, *summarised)
        pins = [line.text for line in await tx.execute(pinned)]
    turns = _turns(StoredMessage(*row[2:]) for row in rows if row.id and row.id > start)
    return PromptParts(prompt, opening, summary, pins, turns, through)


def _select_history(conversation_id: int) -> Select[Any]:
    return select(*_COLUMNS).filter_by(conversation_id=conversation_id).order_by(HistoryMessage.id)


def _turns(lines: Iterable[StoredMessage]) -> list[list[StoredMessage]]:
    turns: list[list[StoredMessage]] = []
    for line in lines:
        if line.role == "user" or not turns:
            turns.append([])
        turns[-1].append(line)
    return turns


def messages_of(turns: Sequence[Turn]) -> list[Message]:
    return [message_of(line) for turn in turns for line in turn]
