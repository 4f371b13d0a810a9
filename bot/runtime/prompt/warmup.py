"""Prepares prompts and intent classifiers in advance, while nobody is waiting for the model."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from sqlalchemy import bindparam, exists, func, select
from sqlalchemy.orm import aliased

from bot.llm.model import ModelError, Request
from bot.llm.queue import Queue
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent, AgentError
from bot.runtime.intents.classifier import Classifier
from bot.runtime.intents.examples import with_learnt
from bot.runtime.prompt.context_window import ContextWindow
from bot.runtime.tools.registry import ToolRegistry
from bot.store.database import Database, StoreUnavailable
from bot.store.notifications import WARMUP
from bot.store.tables import Conversation, HistoryMessage

log = logging.getLogger(__name__)

BUSY_SECONDS = 0.5
"""While the model or the database is busy, the warm-up pauses this long between checks."""

_later = aliased(Conversation)
_HISTORY_LENGTH = (
    select(func.sum(func.length(HistoryMessage.text + HistoryMessage.retrieved_text)))
    .where(HistoryMessage.conversation_id == Conversation.id)
    .where(HistoryMessage.id > Conversation.summarised_through)
    .scalar_subquery()
)
_IF_CURRENT = select(
    Conversation.chat_id, Conversation.agent, _HISTORY_LENGTH.label("length")
).where(
    Conversation.id == bindparam("id"),
    ~exists().where(_later.chat_id == Conversation.chat_id, _later.opened > Conversation.opened),
)


class Warmup:
    """The warm-up fits the intent classifiers, and prepares each changed conversation's context.

    The list of conversations is kept only in memory. Work lost in a restart is done at the
    conversation's next turn.
    """

    def __init__(
        self,
        db: Database,
        queue: Queue,
        agents: AgentFolder,
        registry: ToolRegistry,
        classifier: Classifier,
    ) -> None:
        self._db, self._queue, self._window = db, queue, ContextWindow(db, queue)
        self._agents, self._registry, self._classifier = agents, registry, classifier
        self._waiting: set[int] = set()
        self._task: asyncio.Task[NoReturn] | None = None

    async def serve(self) -> NoReturn:
        with self._db.hub.subscribe(WARMUP) as self._requests:
            while True:
                async with asyncio.TaskGroup() as tasks:
                    self._task = tasks.create_task(self._work())

    async def interrupt(self) -> None:
        """Cancel the work in progress. The warm-up then starts again from the database."""
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _work(self) -> NoReturn:
        await self._learn_agents_in_use()
        while True:
            requested = self._requests.take() if self._waiting else await self._requests.wait()
            self._waiting.update(int(key) for _, key in requested if key)
            if self._queue.waiting or self._queue.serving or self._db.is_writing:
                await asyncio.sleep(BUSY_SECONDS)
            elif self._waiting:
                # Remove the id first, so that work that crashes the model is not retried for ever.
                with _ignoring_errors():
                    await self._prepare(self._waiting.pop())

    async def _learn_agents_in_use(self) -> None:
        in_use = []
        with _ignoring_errors():
            await self._learn(self._agents.load(self._agents.default_id()))
        with _ignoring_errors():
            async with self._db.read() as tx:
                in_use = list(await tx.scalars(select(Conversation.agent).distinct()))
        for agent_id in in_use:
            with _ignoring_errors():
                await self._learn(self._agents.load(agent_id))

    async def _prepare(self, conversation_id: int) -> None:
        async with self._db.read() as tx:
            current = (await tx.execute(_IF_CURRENT, {"id": conversation_id})).first()
        if current is None:
            return  # The chat has moved on to another conversation.
        await self._learn(agent := self._agents.load(current.agent))
        if not agent.generates_replies:
            return
        # A text with fewer characters than the context has tokens is far from needing a summary.
        info = await self._queue.info()
        if info.supports_warming or len(agent.prompt) + (current.length or 0) > info.context:
            ahead = Request(
                [],
                chat=str(current.chat_id),
                tools=[self._registry.tools[name].spec for name in agent.tools],
                must_call=bool(agent.answer_from),
                idle=True,
            )
            await self._window.prepare_context(conversation_id, agent, ahead)

    async def _learn(self, agent: Agent) -> None:
        if agent.has_intents:
            async with self._db.read() as tx:
                agent = await with_learnt(tx, agent)
        await self._classifier.prepare(agent)


@contextmanager
def _ignoring_errors() -> Iterator[None]:
    """Log and ignore errors. A turn that needs the failed work repeats it and reports them."""
    try:
        yield
    except (AgentError, ModelError, StoreUnavailable) as error:
        log.debug("The warm-up skipped some work: %s", error)
    except Exception:
        log.exception("The warm-up failed.")
