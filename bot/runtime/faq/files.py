"""Reads an agent's `documents` folder, and keeps their entries until a file changes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from bot.media import Unreadable, documents, faq
from bot.media.faq import Entry
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent, AgentError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FaqFile:
    path: Path
    entries: list[Entry] = field(default_factory=list)
    problem: str | None = None
    """This says why the file gave no entries."""
    unanswered: list[str] = field(default_factory=list)
    """These are the file's questions that have no answer, and so are not among its entries."""


class FaqFiles:
    def __init__(self, agents: AgentFolder) -> None:
        self._agents = agents
        self._files: dict[Path, tuple[object, FaqFile]] = {}
        """This maps each path to the version of the file that was read, and to the result."""
        self._reading = asyncio.Lock()

    async def of(self, agent: Agent) -> list[FaqFile]:
        """Return the agent's files that have entries. Any other file is logged once."""
        found = [await self._read(path, warn=True) for path in self._agents.documents(agent)]
        return [each for each in found if each.entries]

    async def review(self) -> AsyncIterator[FaqFile]:
        """Yield every file of every valid agent, whether or not it has entries."""
        try:
            agents = list(self._agents.valid(self._agents.summaries()))
        except AgentError:
            return
        for path in sorted({path for agent in agents for path in self._agents.documents(agent)}):
            yield await self._read(path, warn=False)

    async def _read(self, path: Path, *, warn: bool) -> FaqFile:
        async with self._reading:
            try:
                if not self._agents.inside(str(path)):
                    return FaqFile(path, problem="It is a link out of the agents folder.")
                status = path.stat()
                version: object = status.st_mtime_ns, status.st_ctime_ns, status.st_size
                if path in self._files and self._files[path][0] == version:
                    return self._files[path][1]
                documents.check_size(status.st_size)
                data = await asyncio.to_thread(path.read_bytes)
                found = await faq.entries_of(path.name, data)
                unanswered = [entry.question for entry in found if not entry.answer]
                file = FaqFile(path, [x for x in found if x.answer], unanswered=unanswered)
            except Unreadable as error:
                file = FaqFile(path, problem=error.text["en"])
                version = None if error.reason == "interrupted" else version
            except OSError as error:
                file, version = FaqFile(path, problem=f"{error.strerror}."), None
            if warn and file.problem and file != self._files.get(path, (None, None))[1]:
                log.warning("%s gave no text. %s", path, file.problem)
            self._files[path] = version, file
            return file
