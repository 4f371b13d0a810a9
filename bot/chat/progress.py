"""Shows the user a status line and a draft while their reply is queued or being written."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from bot.chat.transport.channel import Draft
from bot.chat.transport.mailbox import Mailbox
from bot.llm.model import Listener, Progress, Waiting, Writing
from bot.locales import Text, t
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import AgentError
from bot.runtime.lifecycle import status_tag, tell
from bot.store import outbox
from bot.store.database import Database, StoreUnavailable
from bot.store.outbox import Button
from bot.store.tables import RUNNABLE, Run

SHORT_WAIT_SECONDS = 0.5
"""A wait shorter than this is not worth a message."""
FIRST_DRAFT_SECONDS = 0.1
"""A reply that is complete sooner gets no draft, which would only delay it."""
STATUS_SECONDS = 3.0
PREVIEW_LENGTH = 3500


@dataclass
class _View:
    run: Run
    progress: Progress | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def status(self) -> Text:
        match self.progress:
            case Waiting(place):
                return t("status.waiting", place=place)
            case Writing(text) if text.strip() and not self.run.chat.private:
                return f"{text[-PREVIEW_LENGTH:]} …"  # Groups have no drafts.
        return t("status.working")

    async def lasts(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.over.wait()
        return not self.over.is_set()


class ProgressReporter:
    """The reporter shows a draft of the text so far, and one status line with a Stop button.

    A workflow, or an agent with intents, shows only that it is typing instead of a draft. A
    customer often adds a detail while the bot works, and a draft takes over the send button.
    """

    def __init__(self, db: Database, mailbox: Mailbox, agents: AgentFolder) -> None:
        self._db, self._mailbox, self._agents = db, mailbox, agents
        self._views: dict[int, _View] = {}

    def written(self, run_id: int) -> str:
        view = self._views.get(run_id)
        return view.progress.text if view and isinstance(view.progress, Writing) else ""

    def dismiss(self, run_id: int) -> None:
        if view := self._views.pop(run_id, None):
            view.over.set()
        self._mailbox.set_draft(run_id, None)

    @asynccontextmanager
    async def watching(self, run: Run) -> AsyncIterator[Listener]:
        view = self._views[run.id] = _View(run)
        streams = self._streams(run)

        def show_draft() -> None:
            if not (run.chat.private and self._views.get(run.id) is view):
                return
            if streams and isinstance(view.progress, Writing):
                self._mailbox.set_draft(run.id, Draft(run.id, run.chat.key, view.progress.text))
            elif not (streams or isinstance(view.progress, Waiting)):
                self._mailbox.set_draft(run.id, Draft(run.id, run.chat.key, None))

        def listen(progress: Progress) -> None:
            view.progress = progress
            if loop.time() >= first_draft.when():
                show_draft()

        loop = asyncio.get_running_loop()
        first_draft = loop.call_later(FIRST_DRAFT_SECONDS, show_draft)
        status = asyncio.create_task(self._keep_status(view))
        try:
            yield listen
        finally:
            first_draft.cancel()
            self.dismiss(run.id)
            await status

    def _streams(self, run: Run) -> bool:
        if run.workflow or not run.conversation:
            return False
        try:
            return not self._agents.load(run.conversation.agent).has_intents
        except AgentError:
            return False

    async def _keep_status(self, view: _View) -> None:
        if await view.lasts(SHORT_WAIT_SECONDS) and not isinstance(view.progress, Waiting):
            await view.lasts(STATUS_SECONDS)
        shown = None
        while not view.over.is_set():
            if (text := view.status()) != shown:
                with suppress(StoreUnavailable):
                    await self._show(view.run.id, text)
                    shown = text
            # Far back in a long queue, update less often, to stay within Telegram's flood limits.
            place = view.progress.place if isinstance(view.progress, Waiting) else 0
            await view.lasts(max(STATUS_SECONDS, place / 2))

    async def _show(self, run_id: int, text: Text) -> None:
        tag, buttons = status_tag(run_id), [[Button(t("status.stop"), ("stop", run_id))]]
        async with self._db.write() as tx:
            run = await tx.get(Run, run_id)
            if await outbox.tagged(tx, tag):
                await outbox.edit_tagged(tx, tag, text, buttons)
            elif run and run.state in RUNNABLE:
                run.has_status_line = True
                tell(tx, run, text, buttons, tag=tag, transient=True)
