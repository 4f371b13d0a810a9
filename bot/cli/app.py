"""Wiring the parts into a bot."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from bot.chat import admin_group, answering, handoff
from bot.chat.attachments import Intake
from bot.chat.commands import edit_agent, memory, menu, pending_requests, table
from bot.chat.context import House
from bot.chat.mailbox import Channel, Menu, Post
from bot.chat.privacy.cleanup import Eraser
from bot.chat.progress import Live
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
from bot.runtime.policies.select import Policies
from bot.runtime.prompt.context_window import Window
from bot.runtime.prompt.retrieval import Reading
from bot.runtime.tools import builtin, mcp
from bot.runtime.tools.context import Site
from bot.runtime.tools.executor import Caller
from bot.runtime.tools.registry import Toolbox, load_plugins
from bot.runtime.warmup import Idle
from bot.shop import extension
from bot.shop.refunds.reconcile import Reconciler
from bot.store.database import Database, Service
from bot.store.tables import Approval, Handoff, Step


def load_toolbox(folder: Path) -> Toolbox:
    toolbox = Toolbox(builtin, answering, extension, *load_plugins(folder / "plugins"))
    table.check_names(toolbox)
    return toolbox


@asynccontextmanager
async def open_toolbox(folder: Path) -> AsyncIterator[Toolbox]:
    toolbox = load_toolbox(folder)
    async with mcp.connected(folder / "mcp.json", toolbox):
        yield toolbox


@dataclass(frozen=True)
class App:
    """Everything but a channel."""

    db: Database
    house: House
    policies: Policies
    loop: Loop
    caller: Caller
    keep_days: float | None

    @classmethod
    def wire(
        cls,
        settings: Settings,
        db: Database,
        model: Model,
        toolbox: Toolbox,
        cache: Path,
        *,
        rehearsal: bool,
    ) -> "App":
        """A rehearsal, such as the demo, sends no email and reaches no payment service."""
        if not rehearsal:
            extension.prepare(toolbox, settings.home)
        queue = Queue(model, settings.queue_limit)
        site, window = Site(settings.home, db, rehearsal), Window(db, queue)
        post = Post(db, pending_requests.show_waiting)
        agents = AgentFolder(home.agents_folder(settings.home), toolbox)
        toolbox.add(memory.context_workflow(agents, toolbox, window))
        toolbox.add(edit_agent.workflow_for(agents, post))
        live, ears = Live(db, post), models.ears(settings)
        approvals = Approvals(site, toolbox, timedelta(hours=settings.approval_hours))
        toolbox.add(pending_requests.workflow_for(approvals))
        classifier = Classifier(queue, cache)
        policies = Policies(
            db, agents, toolbox, window, classifier, live, Reading(db, queue, agents)
        )
        is_open, hears = settings.access == "open", ears is not None
        house = House(agents, toolbox, approvals, live, post, is_open, queue, hears)
        caller = Caller(site, toolbox, approvals)
        loop = Loop(db, policies, caller, Intake(site, agents, queue, ears, live))
        return cls(db, house, policies, loop, caller, settings.keep_days)

    def attach(self, channel: Channel) -> None:
        """Let tools read the files that people send on this channel."""
        self.caller.site.fetch = channel.fetch

    @property
    def post(self) -> Post:
        return self.house.post

    async def menus(self, channel: str) -> Sequence[Menu]:
        return await menu.menus(self.db, self.house, channel)

    @asynccontextmanager
    async def running(self, *more: Service) -> AsyncIterator[None]:
        """Work through whatever the database holds. There is no other recovery."""
        await self.db.insist(admin_group.close_lapsed)
        async with asyncio.TaskGroup() as group:
            task = group.create_task(self.db.take_part(partial(self._serve, more)))
            yield
            task.cancel()

    async def _serve(self, more: Sequence[Service]) -> None:
        db, scheduler, idle = self.db, Scheduler(self.db, self.loop), Idle(self.policies)
        erasing = Eraser(self.policies, scheduler, idle, self.caller.site.home)
        services = [
            Dispatcher(db, self.house).serve(),
            scheduler.serve(),
            idle.serve(),
            erasing.serve(),
            db.follow(self.house.approvals.expire, Approval),
            db.follow(self.caller.wake, Step),
            db.follow(partial(handoff.remind, db), Handoff),
            Reconciler(db, self.house.approvals).serve(),
            *([erasing.expire(self.keep_days)] if self.keep_days else []),
            *(service() for service in more),
        ]
        async with asyncio.TaskGroup() as group:
            for service in services:
                group.create_task(service)
