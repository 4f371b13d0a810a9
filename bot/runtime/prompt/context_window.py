"""Fits a conversation into the model's context.

When the context is nearly full, compaction replaces the oldest turns with a summary until half of
it is free. The start of the prompt therefore changes rarely, and the KV cache stays valid.
"""

import logging
from dataclasses import dataclass, replace

from sqlalchemy import select

from bot.llm.model import Message, Model, ModelError, ModelStalled, Request, Sampling
from bot.locales import Text, t
from bot.runtime.agents import characters
from bot.runtime.agents.schema import Agent
from bot.runtime.prompt.parts import (
    ACK,
    PromptParts,
    first_turns,
    greeting_for,
    load_prompt_parts,
    messages_of,
    with_person,
)
from bot.store import outbox
from bot.store.database import Database, Tx
from bot.store.tables import Chat, Conversation, HistoryMessage

log = logging.getLogger(__name__)

SHORTEST_REPLY = 64
LONGEST_SUMMARY = 300
IDLE_COMPACT_AT = 0.9
"""The warm-up compacts at this fraction of the size at which a turn would have to."""
SECONDS_PER_TOKEN = 0.15
"""A generous allowance for a 4B model on two cores, which sets the default time cap."""

SUMMARISE = (
    "Write a summary of our whole conversation so far, in its language, as short notes. Keep "
    "every name, number, fact, decision and open question, and those of any earlier summary. "
    "Write only the notes."
)


class DoesNotFit(Exception):
    def __init__(self, text: Text) -> None:
        self.text = text


@dataclass(frozen=True)
class Sizes:
    prompt: int
    notes: int
    turns: int
    context: int


@dataclass(frozen=True)
class ContextWindow:
    db: Database
    model: Model

    async def fit(self, conversation_id: int, agent: Agent, turn: Request) -> Request:
        """Put the conversation before this turn's messages, after compacting it if necessary."""
        info = await self.model.info()
        context = info.context
        parts = await self._load_parts(conversation_id, agent, context)
        size = await self._size(parts, turn)
        if size > _compaction_threshold(agent, context):
            try:
                await self._check_room(parts, turn, context)
            except DoesNotFit:
                if info.counts_exactly:
                    raise
                return _joined(parts, turn)  # An estimate refuses nothing: the server judges.
            if count := await self._turns_to_drop(parts, turn, context):
                await self._compact(conversation_id, parts, count, turn, context)
                parts = await self._load_parts(conversation_id, agent, context)
                size = await self._size(parts, turn)
        room = context - size if info.counts_exactly else turn.max_tokens
        return replace(_joined(parts, turn), max_tokens=min(turn.max_tokens, room))

    async def join(self, conversation_id: int, agent: Agent, turn: Request) -> Request:
        """Put the conversation before this turn's messages, whether or not they fit."""
        context = (await self.model.info()).context
        return _joined(await self._load_parts(conversation_id, agent, context), turn)

    async def make_room(self, conversation_id: int, agent: Agent, turn: Request) -> bool:
        """Compact all the history after a server has refused a prompt. Return false if it has none.

        If the turn does not fit by itself either, `PromptTooLong` is raised and nothing is lost.
        """
        context = (await self.model.info()).context
        parts = await self._load_parts(conversation_id, agent, context)
        if count := len(parts.turns):
            alone = _joined(parts.without(count), turn)
            await self.model.complete(replace(alone, max_tokens=1))
            await self._compact(conversation_id, parts, count, turn, context)
        return bool(count)

    async def prepare_context(self, conversation_id: int, agent: Agent, ahead: Request) -> None:
        """Compact the history if it is nearly full, and fill the KV cache for the next turn."""
        context = (await self.model.info()).context
        parts = await self._load_parts(conversation_id, agent, context)
        if not parts.messages():
            return
        probe = replace(ahead, messages=[Message("user", "")])
        if await self._size(parts, probe) > IDLE_COMPACT_AT * _compaction_threshold(agent, context):
            # Keep the newest turn, because the user's next message is likely to be about it.
            count = min(await self._turns_to_drop(parts, probe, context), len(parts.turns) - 1)
            if count > 0:
                await self._compact(conversation_id, parts, count, ahead, context)
                parts = await self._load_parts(conversation_id, agent, context)
        await self.model.warm(_joined(parts, ahead))

    async def sizes(self, conversation_id: int, agent: Agent, turn: Request) -> Sizes:
        context = (await self.model.info()).context
        whole = await self._load_parts(conversation_id, agent, context)
        notes = replace(whole, turns=(), opening=())
        prompt, noted, all_of_it = [
            await self._size(parts, turn) for parts in (_system_prompt_only(whole), notes, whole)
        ]
        return Sizes(prompt, noted - prompt, all_of_it - noted, context)

    async def _load_parts(self, conversation_id: int, agent: Agent, context: int) -> PromptParts:
        opening = []
        if agent.keep_first:
            async with self.db.read() as tx:
                opening = await first_turns(tx, conversation_id, agent.keep_first)
        while opening and await self.model.count(Request(messages_of(opening))) > context // 4:
            opening.pop()
        async with self.db.read() as tx:
            parts = await load_prompt_parts(tx, conversation_id, characters.prompt(agent), opening)
            parts = await with_person(tx, conversation_id, agent, parts)
            greeting = await greeting_for(tx, conversation_id, agent) if agent.character else ()
        return replace(parts, greeting=greeting)

    async def _size(self, parts: PromptParts, turn: Request) -> int:
        return await self.model.count(_joined(parts, turn))

    async def _check_room(self, parts: PromptParts, turn: Request, context: int) -> None:
        """Raise `DoesNotFit` if compaction could not make room, before any history is lost."""
        room = context - SHORTEST_REPLY
        prompt = await self._size(
            _system_prompt_only(parts), replace(turn, messages=[Message("user", "")])
        )
        if prompt > room:
            raise DoesNotFit(t("context.prompt_too_long", tokens=prompt, context=context))
        least = await self._size(replace(parts.without(len(parts.turns)), summary=""), turn)
        if parts.turns or parts.summary:
            least += _summary_tokens(context) + SHORTEST_REPLY // 2
        if least > room and await self._size(parts, turn) > room:
            alone = await self._size(_system_prompt_only(parts), turn)
            if alone < context // 2:
                raise DoesNotFit(t("context.kept_too_long"))
            if len(turn.messages[0].images) > 1:
                raise DoesNotFit(t("context.too_many_photos"))
            raise DoesNotFit(t("context.message_too_long", tokens=least, context=context))

    async def _turns_to_drop(self, parts: PromptParts, turn: Request, context: int) -> int:
        """Return how many of the oldest turns must go for the rest to fit in half the context."""
        target = context // 2 - _summary_tokens(context)
        low, high = 0, len(parts.turns)
        while low < high:
            middle = (low + high) // 2
            if await self._size(replace(parts.without(middle), summary=""), turn) <= target:
                high = middle
            else:
                low = middle + 1
        return low

    async def _compact(
        self, conversation_id: int, parts: PromptParts, count: int, like: Request, context: int
    ) -> None:
        summary = await self._summarise(replace(parts, turns=parts.turns[:count]), like, context)

        async def record(tx: Tx) -> None:
            conversation = await tx.get_one(Conversation, conversation_id)
            if conversation.summarised_through != parts.summarised_through:
                return  # A turn compacted the history before the warm-up could.
            ids = {line.id for turn in (*parts.opening, *parts.turns[:count]) for line in turn}
            left = set(
                await tx.scalars(select(HistoryMessage.id).where(HistoryMessage.id.in_(ids)))
            )
            if left != ids or conversation.summary != parts.summary:
                return  # Some of it was undone or erased meanwhile.
            conversation.summarised_through = parts.without(count).summarised_through
            conversation.summary = summary or conversation.summary
            notice = t("context.summarised" if summary else "context.dropped")
            outbox.send(tx, await tx.get_one(Chat, conversation.chat_id), notice)

        await self.model.forget(like.chat)  # The old turns' KV cache is large, and now useless.
        await self.db.write_with_retry(record)

    async def _summarise(self, old: PromptParts, like: Request, context: int) -> str:
        """Summarise old turns. The request continues the conversation, to reuse its KV cache."""
        request = replace(
            like,
            messages=[Message("user", SUMMARISE)],
            disabled_tools=frozenset(spec.name for spec in like.tools),
            must_call=False,
            form=(),
            max_tokens=_summary_tokens(context),
            seconds=context * SECONDS_PER_TOKEN,
            sampling=Sampling(temperature=0.2),
        )
        request = _joined(old, request)
        longest = max(len(message.content) for message in request.messages)
        try:
            while longest and await self.model.count(request) + request.max_tokens > context:
                longest = longest * 3 // 4
                request = _shortened(request, longest)
            summary = (await self.model.complete(request)).text.strip()
        except ModelError as error:
            if like.idle or isinstance(error, ModelStalled):
                raise
            # Drop history only if the model is working. If it is down, this call raises too.
            await self.model.complete(Request([Message("user", "Hi")], like.chat, max_tokens=1))
            log.warning("Old turns are dropped, since they could not be summarised: %s", error)
            return ""
        # A small model may only acknowledge the request. That must not replace a real summary.
        return "" if summary == ACK or len(summary) < len(old.summary) // 4 else summary


def _joined(parts: PromptParts, turn: Request) -> Request:
    return replace(turn, messages=[*parts.messages(), *turn.messages])


def _shortened(request: Request, longest: int) -> Request:
    """Cut each message to this length, except the system message and the last one."""
    *earlier, last = request.messages
    cut = [
        m if m.role == "system" else replace(m, content=m.content[:longest], images=())
        for m in earlier
    ]
    return replace(request, messages=[*cut, last])


def _system_prompt_only(parts: PromptParts) -> PromptParts:
    return replace(parts, opening=(), summary="", pins=(), turns=(), facts=(), now=None)


def _compaction_threshold(agent: Agent, context: int) -> int:
    return context - max(SHORTEST_REPLY, min(agent.caps.tokens, context // 4))


def _summary_tokens(context: int) -> int:
    return min(LONGEST_SUMMARY, context // 10)
