"""Wiring the parts into a bot."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from bot.chat import admin_group, answering, handoff
from bot.chat.attachments import AttachmentProcessor
from bot.chat.commands import edit_agent, memory, menu, pending_requests, table
from bot.chat.context import Services
from bot.chat.mailbox import Channel, Mailbox, Menu
from bot.chat.privacy.cleanup import ErasureWorker
from bot.chat.progress import ProgressReporter
from bot.chat.router import Dispatcher
from bot.chat.scheduler import Scheduler
from bot.cli import home, models
from bot.cli.settings import Settings
from bot.llm.model import Model
from bot.llm.queue import Queue
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.approvals import Approvals
from bot.runtime.intents.classifier import Classifier
from bot.runtime.loop import Loop
from bot.runtime.policies.select import PolicySelector
from bot.runtime.prompt.context_window import ContextWindow
from bot.runtime.prompt.retrieval import Retriever
from bot.runtime.tools import builtin, mcp
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.executor import ToolExecutor
from bot.runtime.tools.registry import ToolRegistry, load_plugins
from bot.runtime.warmup import Warmup
from bot.shop import extension
from bot.shop.refunds.reconcile import Reconciler
from bot.store.database import Database, Service
from bot.store.tables import Approval, Handoff, Step


def load_registry(folder: Path) -> ToolRegistry:
    registry = ToolRegistry(builtin, answering, extension, *load_plugins(folder / "plugins"))
    table.check_names(registry)
    return registry


@asynccontextmanager
async def open_registry(folder: Path) -> AsyncIterator[ToolRegistry]:
    registry = load_registry(folder)
    async with mcp.connected(folder / "mcp.json", registry):
        yield registry


@dataclass(frozen=True)
class App:
    """Everything but a channel."""

    db: Database
    services: Services
    selector: PolicySelector
    loop: Loop
    executor: ToolExecutor
    keep_days: float | None

    @classmethod
    def wire(
        cls,
        settings: Settings,
        db: Database,
        model: Model,
        registry: ToolRegistry,
        cache: Path,
        *,
        rehearsal: bool,
    ) -> "App":
        """A rehearsal, such as the demo, sends no email and reaches no payment service."""
        if not rehearsal:
            extension.prepare(registry, settings.home)
        queue = Queue(model, settings.queue_limit)
        environment, window = (
            ToolEnvironment(settings.home, db, rehearsal),
            ContextWindow(db, queue),
        )
        mailbox = Mailbox(db, pending_requests.show_waiting)
        agents = AgentFolder(home.agents_folder(settings.home), registry)
        registry.add(memory.context_workflow(agents, registry, window))
        registry.add(edit_agent.workflow_for(agents, mailbox))
        progress, speech_to_text = ProgressReporter(db, mailbox), models.speech_to_text(settings)
        approvals = Approvals(environment, registry, timedelta(hours=settings.approval_hours))
        registry.add(pending_requests.workflow_for(approvals))
        classifier = Classifier(queue, cache)
        selector = PolicySelector(
            db, agents, registry, window, classifier, progress, Retriever(db, queue, agents)
        )
        is_open, voice_enabled = settings.access == "open", speech_to_text is not None
        services = Services(
            agents, registry, approvals, progress, mailbox, is_open, queue, voice_enabled
        )
        executor = ToolExecutor(environment, registry, approvals)
        loop = Loop(
            db,
            selector,
            executor,
            AttachmentProcessor(environment, agents, queue, speech_to_text, progress),
        )
        return cls(db, services, selector, loop, executor, settings.keep_days)

    def attach(self, channel: Channel) -> None:
        """Let tools read the files that people send on this channel."""
        self.executor.environment.fetch = channel.fetch

    @property
    def mailbox(self) -> Mailbox:
        return self.services.mailbox

    async def menus(self, channel: str) -> Sequence[Menu]:
        return await menu.menus(self.db, self.services, channel)

    @asynccontextmanager
    async def running(self, *more: Service) -> AsyncIterator[None]:
        """Work through whatever the database holds. There is no other recovery."""
        await self.db.write_with_retry(admin_group.close_lapsed)
        async with asyncio.TaskGroup() as group:
            task = group.create_task(self.db.run_for_shards(partial(self._serve, more)))
            yield
            task.cancel()

    async def _serve(self, more: Sequence[Service]) -> None:
        db, scheduler, idle = self.db, Scheduler(self.db, self.loop), Warmup(self.selector)
        erasing = ErasureWorker(self.selector, scheduler, idle, self.executor.environment.home)
        services = [
            Dispatcher(db, self.services).serve(),
            scheduler.serve(),
            idle.serve(),
            erasing.serve(),
            db.follow(self.services.approvals.expire, Approval),
            db.follow(self.executor.wake, Step),
            db.follow(partial(handoff.remind, db), Handoff),
            Reconciler(db, self.services.approvals).serve(),
            *([erasing.expire(self.keep_days)] if self.keep_days else []),
            *(service() for service in more),
        ]
        async with asyncio.TaskGroup() as group:
            for service in services:
                group.create_task(service)
