"""Work done ahead, while nobody is waiting for the model."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import select

from bot.llm.model import ModelError, Request
from bot.runtime.agents.schema import Agent, AgentError
from bot.runtime.policies.select import PolicySelector
from bot.store.database import StoreUnavailable
from bot.store.tables import Chat, Conversation, Run, RunState

log = logging.getLogger(__name__)

BUSY_SECONDS = 0.5
"""Between looks, while people wait: then even the reading of rows is in their way."""


class Warmup:
    def __init__(self, selector: PolicySelector) -> None:
        self.selector = selector
        self._task: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        while True:
            async with asyncio.TaskGroup() as tasks:
                self._task = tasks.create_task(self._work())

    async def interrupt(self) -> None:
        """Let go of what has been read, and start again from the rows."""
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _work(self) -> None:
        agents = self.selector.agents
        with _optional():
            await self._learn(agents.load(agents.default_id()))
        in_use = []
        with _optional():
            async with self.selector.db.read() as tx:
                in_use = list(await tx.scalars(select(Conversation.agent).distinct()))
        for agent_id in in_use:
            with _optional():
                await self._learn(agents.load(agent_id))
        await self.selector.db.follow(self._tidy_one, Conversation)

    async def _tidy_one(self) -> None:
        ours = (
            select(Conversation.id)
            .join(Chat)
            .where(self.selector.db.assignment.covers(Chat.address))
        )
        needs_warmup = ours.where(Conversation.needs_warmup).order_by(Conversation.id.desc())
        turns = select(Run.id).filter_by(state=RunState.READY, workflow=None).join(Run.chat)
        turns = turns.where(self.selector.db.assignment.covers(Chat.address))
        while True:
            async with self.selector.db.read() as tx:
                conversation_id = await tx.scalar(needs_warmup.limit(1))
                if conversation_id is None or await tx.scalar(turns.limit(1)) is None:
                    break
            await asyncio.sleep(BUSY_SECONDS)
        if conversation_id is None:
            return
        # Cleared first: if this work kills the worker, it is not tried for ever.
        async with self.selector.db.write() as tx:
            conversation = await tx.get_one(Conversation, conversation_id)
            conversation.needs_warmup = False
            later = select(Conversation.id).filter_by(chat_id=conversation.chat_id)
            if await tx.scalar(later.where(Conversation.opened > conversation.opened).limit(1)):
                return  # The chat has left it. Opening it again makes it untidy.
        with _optional():
            agent = self.selector.agents.load(conversation.agent)
            await self._learn(agent)
            if agent.generates_replies:
                tools = [self.selector.registry.tools[name].spec for name in agent.tools]
                ahead = Request([], chat=str(conversation.chat_id), tools=tools, idle=True)
                ahead = replace(ahead, must_call=bool(agent.answer_from))
                await self.selector.window.prepare_context(conversation.id, agent, ahead)

    async def _learn(self, agent: Agent) -> None:
        if agent.has_intents:
            await self.selector.classifier.prepare(agent.intents)


@contextmanager
def _optional() -> Iterator[None]:
    """Whatever fails here is done again, and reported, when someone needs it."""
    try:
        yield
    except (AgentError, ModelError, StoreUnavailable) as error:
        log.debug("Idle work was skipped: %s", error)
    except Exception:
        log.exception("Idle work failed.")
