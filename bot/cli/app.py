"""Assembles the bot from its parts."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from bot import business
from bot.assistant import extension as assistant
from bot.assistant.reminders.delivery import Delivery
from bot.channels.web import unread
from bot.chat import afterthoughts
from bot.chat.alerts import outage_alerts, undelivered
from bot.chat.attachments import AttachmentProcessor
from bot.chat.authoring import edit_agent, import_agent
from bot.chat.commands import chats, menu, model_context
from bot.chat.context import Services
from bot.chat.faq import browsing, editing, suggesting
from bot.chat.handoff import answering, handoffs
from bot.chat.pending import listing
from bot.chat.privacy import export
from bot.chat.privacy.cleanup import ErasureWorker, Retention
from bot.chat.privacy.plugin_data import PluginData
from bot.chat.progress import ProgressReporter
from bot.chat.router import Router
from bot.chat.staff import admin_group, decisions
from bot.chat.supervisor import Supervisor
from bot.chat.transport import deliveries
from bot.chat.transport.channel import Channel
from bot.chat.transport.mailbox import Mailbox
from bot.chat.transport.mailbox_cleanup import CLEANUP_TIMER, clean_mailbox
from bot.cli import home, models
from bot.cli.settings import Settings
from bot.clock import now
from bot.llm.encoder import Encoder
from bot.llm.model import Model
from bot.llm.queue import Queue
from bot.outages import OutageMonitor
from bot.runtime import approvals, lifecycle, timers
from bot.runtime.agents.live import LiveAgents
from bot.runtime.approvals import Approvals, deadlines
from bot.runtime.faq.judge import Judge
from bot.runtime.faq.saved import SavedEntries
from bot.runtime.faq.search import FaqSearch
from bot.runtime.intents.classifier import Classifier
from bot.runtime.intents.hints import Hint, follow_up
from bot.runtime.live_texts import LiveTexts
from bot.runtime.loop import Loop
from bot.runtime.plugins import migrations, tables
from bot.runtime.plugins.loading import load_plugins
from bot.runtime.policies.select import PolicySelector
from bot.runtime.prompt.context_window import ContextWindow
from bot.runtime.prompt.read_ahead import ReadAhead
from bot.runtime.prompt.retrieval import Retriever
from bot.runtime.prompt.warmup import Warmup
from bot.runtime.recovery import error_alerts, set_aside
from bot.runtime.recovery.faults import Faults
from bot.runtime.time_zones import question as zone_question
from bot.runtime.tools import builtin, executor, mcp
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.executor import ToolExecutor
from bot.runtime.tools.registry import ToolRegistry
from bot.shop import extension
from bot.shop.cases import watching
from bot.shop.orders.hints import from_order
from bot.shop.refunds import payout, policy_file, recheck, returns, withdrawal
from bot.shop.refunds.reconcile import Reconciler
from bot.shop.setup import practice
from bot.shop.setup.workflow import start_if_new
from bot.shop.tables import ORDERS
from bot.store.database import Database, Service
from bot.store.notifications import HANDOFFS

BUILTIN_MODULES = (
    builtin,
    zone_question,
    afterthoughts,
    answering,
    chats,
    edit_agent,
    import_agent,
    browsing,
    editing,
    export,
    model_context,
    decisions,
    *assistant.MODULES,
    *extension.MODULES,
)


def load_registry(folder: Path) -> ToolRegistry:
    plugins = load_plugins(folder / "plugins")
    return ToolRegistry(*BUILTIN_MODULES, *plugins, tables=tables.defined())


@asynccontextmanager
async def open_registry(
    folder: Path, outages: OutageMonitor | None = None
) -> AsyncIterator[ToolRegistry]:
    registry = load_registry(folder)
    async with mcp.connected(folder / "mcp.json", registry, outages):
        yield registry


@dataclass(frozen=True)
class App:
    """The whole bot, without a channel."""

    db: Database
    services: Services
    selector: PolicySelector
    loop: Loop
    environment: ToolEnvironment
    keep_days: float | None
    started_at: datetime = field(default_factory=now)

    @classmethod
    def wire(
        cls,
        settings: Settings,
        db: Database,
        model: Model,
        encoder: Encoder,
        registry: ToolRegistry,
        cache: Path,
        *,
        rehearsal: bool,
    ) -> "App":
        """Build the bot. A `rehearsal` (dry run) sends no email and calls no payment service."""
        if not rehearsal:
            extension.prepare(registry, settings.home, db.outages)
        business.use(policy_file.watch(settings.home))
        queue = Queue(model, settings.queue_limit, db.outages)
        environment = ToolEnvironment(settings.home, db, rehearsal)
        plugins = environment.plugins
        mailbox = Mailbox(db, listing.announce, settings.files_mb)
        environment.fetch = mailbox.files.fetch
        agents = LiveAgents(home.agents_folder(settings.home), registry, Faults(db.outages))
        progress = ProgressReporter(db, mailbox, agents)
        speech_to_text = models.speech_to_text(settings)
        requests = Approvals(environment, registry, timedelta(hours=settings.approval_hours))
        window, classifier = ContextWindow(db, queue), Classifier(queue, encoder, cache, db.outages)
        # The first release kept hidden states of people's examples here, out of /forget's reach.
        shutil.rmtree(cache / "intents", ignore_errors=True)
        hints: list[Hint] = [
            follow_up,
            partial(from_order, environment),
            partial(returns.hint, environment),
        ]
        faq = FaqSearch(agents, encoder, Judge(queue), cache, SavedEntries(db))
        retriever = Retriever(db, queue, encoder, faq)
        selector = PolicySelector(
            db, agents, registry, window, classifier, progress, retriever, plugins, hints
        )
        services = Services(
            agents=agents,
            registry=registry,
            approvals=requests,
            progress=progress,
            mailbox=mailbox,
            open_access=settings.access == "open",
            queue=queue,
            voice_enabled=speech_to_text is not None,
            plugins=plugins,
            encoder=encoder,
            texts=LiveTexts(settings.home, Faults(db.outages)),
            faq=faq,
            start_setup=partial(start_if_new, settings.home),
        )
        environment.services |= {
            Services: services,
            ContextWindow: window,
            ToolEnvironment: environment,
            Retention: Retention(settings.keep_days),
        }
        attachments = AttachmentProcessor(environment, agents, queue, speech_to_text, progress)
        loop = Loop(db, selector, ToolExecutor(environment, registry, requests), attachments)
        return cls(db, services, selector, loop, environment, settings.keep_days)

    def attach(self, *channels: Channel) -> None:
        """Let the bot know what these channels can do, and where their files are."""
        self.mailbox.channels.update({channel.name: channel for channel in channels})

    @property
    def mailbox(self) -> Mailbox:
        return self.services.mailbox

    def menus(self, channel: str) -> menu.MenuCache:
        return menu.MenuCache(self.db, self.services, channel, ORDERS)

    @asynccontextmanager
    async def running(self, *more: Service) -> AsyncIterator[None]:
        """Run the bot during the block, starting with the unfinished work in the database."""
        await self.db.write_with_retry(clean_mailbox)
        await outage_alerts.resume(self.db)
        self.services.texts.refresh()
        await self.db.write_with_retry(admin_group.close_lapsed)
        registry, plugins = self.services.registry, self.services.plugins
        self.services.agents.review()
        plugins.review(self.environment.home / "plugins")
        await migrations.upgrade(self.db, registry.tables, self.environment.home)
        await self.db.write_with_retry(PluginData(registry.tables, plugins).catch_up)
        await set_aside.try_availability_checks(self.db, self.loop.crash_guard, registry, plugins)
        async with asyncio.TaskGroup() as group:
            task = group.create_task(self.db.run_for_shards(partial(self._serve, more)))
            yield
            task.cancel()

    async def _serve(self, more: Sequence[Service]) -> None:
        db, parts = self.db, self.services
        router = Router(db, parts, self.loop.crash_guard)
        supervisor = Supervisor(db, router, self.loop, ReadAhead(parts.queue, self.selector))
        warmup = Warmup(db, parts.queue, parts.agents, parts.registry, self.selector.classifier)
        erasing = ErasureWorker(self.selector, supervisor, warmup, self.environment.home)
        timer_handlers: dict[str, timers.Handler] = {
            deadlines.REMINDER_TIMER: deadlines.remind,
            deadlines.URGENT_TIMER: deadlines.remind_urgent,
            deadlines.EXPIRY_TIMER: parts.approvals.expire,
            approvals.DELIVERY_TIMER: undelivered.check_decision,
            approvals.RETRY_TIMER: executor.retry,
            lifecycle.WAKE_TIMER: lifecycle.wake,
            handoffs.REMINDER_TIMER: handoffs.remind,
            handoffs.QUIET_TIMER: handoffs.end_quiet,
            withdrawal.REMINDER_TIMER: partial(withdrawal.remind, self.environment.home),
            payout.RECHECK_TIMER: recheck.start,
            practice.REMOVAL_TIMER: practice.remove,
            CLEANUP_TIMER: clean_mailbox,
            deliveries.RESEND_TIMER: deliveries.resend,
            unread.TIMER: partial(unread.report, self.environment),
            **Delivery(parts.open_access, self.started_at).timer_handlers,
        }
        hooked = [deadlines.EXPIRY_TIMER] if set_aside.has_decision_hooks(parts.registry) else []
        own: list[Service] = [
            supervisor.serve,
            partial(timers.serve, db, timer_handlers, self.loop.crash_guard, hooked),
            partial(outage_alerts.serve, db),
            parts.queue.watch,
            warmup.serve,
            parts.faq.serve,
            parts.faq.judge.serve,
            partial(db.run_on, HANDOFFS, partial(suggesting.search_next, db, parts.faq)),
            erasing.serve,
            Reconciler(db, parts.approvals).serve,
            partial(db.run_on, ORDERS, partial(watching.update_cards, db, self.environment.home)),
            partial(extension.serve, self.environment),
            *([partial(erasing.expire, self.keep_days)] if self.keep_days else []),
        ]
        async with asyncio.TaskGroup() as group:
            for service in own:
                group.create_task(error_alerts.keep_running(db, service))
            for service in more:
                group.create_task(service())
