"""What the model still remembers of a conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Select, select

from bot.llm.model import Message
from bot.runtime.prompt.history import message_of
from bot.store.database import Tx
from bot.store.tables import Chat, Conversation, Fact, HistoryMessage

ACK = "Understood."
_OPENING_LINES = 400
_FACTS = "Things that I asked you to remember about me, with the day I said them:"

Turn = Sequence[HistoryMessage]
"""A user's message and all that answered it. It goes whole, so no call loses its result."""


@dataclass(frozen=True)
class PromptParts:
    prompt: str
    opening: Sequence[Turn]
    summary: str
    pins: Sequence[str]
    """Pinned messages whose turns are gone."""
    turns: Sequence[Turn]
    summarised_through: int
    facts: Sequence[str] = ()
    """What the person asked to have remembered, each with its date."""

    def messages(self) -> list[Message]:
        """From what changes least to what changes most, so that little is ever read twice."""
        system = [Message("system", self.prompt)] if self.prompt.strip() else []
        facts = [_FACTS + "".join(f"\n- {fact}" for fact in self.facts)] if self.facts else []
        opening = [*_told(facts), *spoken(self.opening)]
        return [*system, *opening, *self._notes(), *spoken(self.turns)]

    def without(self, count: int) -> "PromptParts":
        """With its oldest turns gone, and their pins kept."""
        gone = [line for turn in self.turns[:count] for line in turn]
        return replace(
            self,
            pins=[*self.pins, *(line.text for line in gone if line.pinned)],
            turns=self.turns[count:],
            summarised_through=gone[-1].id if gone else self.summarised_through,
        )

    def _notes(self) -> list[Message]:
        notes = [f"Summary of our conversation so far:\n{self.summary}"] if self.summary else []
        return _told([*notes, *(f"Keep this in mind:\n{pin}" for pin in self.pins)])


def _told(notes: Sequence[str]) -> list[Message]:
    """A turn, not system text: the agent's prompt stays the same for all its chats."""
    if not notes:
        return []
    return [Message("user", "\n\n".join(notes)), Message("assistant", ACK)]


async def facts_for(tx: Tx, conversation_id: int) -> list[str]:
    """Those of the person whose private chat it is, so a group gets none."""
    theirs = select(Fact).join(Chat, Chat.private & (Chat.address == Fact.person_id))
    query = theirs.join(Conversation).where(Conversation.id == conversation_id).order_by(Fact.id)
    return [f"{fact.created_at:%Y-%m-%d}: {fact.text}" for fact in await tx.scalars(query)]


async def first_turns(tx: Tx, conversation_id: int, count: int) -> list[Turn]:
    lines = await tx.scalars(_lines(conversation_id).limit(_OPENING_LINES)) if count else ()
    return [*_turns(lines)[:count]]


async def load_prompt_parts(
    tx: Tx, conversation_id: int, prompt: str, opening: Sequence[Turn]
) -> PromptParts:
    conversation = await tx.get_one(Conversation, conversation_id)
    lines = _lines(conversation_id)
    start = opening[-1][-1].id if opening else 0
    through = max(start, conversation.summarised_through)
    pinned = lines.where(
        HistoryMessage.pinned, HistoryMessage.id > start, HistoryMessage.id <= through
    )
    pins = await tx.scalars(pinned) if through > start else ()
    turns = _turns(await tx.scalars(lines.where(HistoryMessage.id > through)))
    return PromptParts(
        prompt,
        opening,
        conversation.summary,
        [line.text for line in pins],
        turns,
        conversation.summarised_through,
    )


def _lines(conversation_id: int) -> Select[HistoryMessage]:
    return (
        select(HistoryMessage)
        .filter_by(conversation_id=conversation_id)
        .order_by(HistoryMessage.id)
    )


def _turns(lines: Iterable[HistoryMessage]) -> list[list[HistoryMessage]]:
    turns: list[list[HistoryMessage]] = []
    for line in lines:
        if line.role == "user" or not turns:
            turns.append([])
        turns[-1].append(line)
    return turns


def spoken(turns: Sequence[Turn]) -> list[Message]:
    return [message_of(line) for turn in turns for line in turn]
