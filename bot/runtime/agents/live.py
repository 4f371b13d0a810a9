"""The agents of a running bot, which go on working while the owner's last edit is broken."""

from contextlib import suppress
from pathlib import Path

from bot.runtime.agents.folder import AgentFolder, JsonSource, entry_id
from bot.runtime.agents.schema import Agent, AgentError, AgentSummary, BrokenAgent, ToolsNotReady
from bot.runtime.recovery.faults import AGENT, INDEX, Faults
from bot.runtime.tools.registry import ToolRegistry


class LiveAgents(AgentFolder):
    """This folder tells the admins of a broken file, and uses the last good version that it read.

    An agent whose entry in `agents.json` is invalid is closed instead, because the entry says who
    may use the agent.
    """

    def __init__(self, path: Path, registry: ToolRegistry, faults: Faults) -> None:
        super().__init__(path, registry)
        self._faults = faults
        self._good_index: JsonSource | None = None
        self._good_default: str | None = None
        self._good_agents: dict[str, Agent] = {}

    def review(self) -> None:
        """Read every agent, so that each has a good version and each fault is reported."""
        with suppress(AgentError):
            for entry in self.entries(self._index()):
                with suppress(AgentError):
                    self.load(entry_id(entry))
            self.default_id()

    def default_id(self) -> str:
        try:
            self._good_default = super().default_id()
        except BrokenAgent as error:
            if self._good_index:  # Otherwise the whole index has been reported.
                self._report(INDEX, "default", error)
            if self._good_default is None:
                raise
        else:
            self._faults.succeeded(INDEX, "default")
        return self._good_default

    def summary(self, agent_id: str) -> AgentSummary:
        try:
            return super().summary(agent_id)
        except BrokenAgent as error:
            if self._good_index:
                self._report(AGENT, agent_id.casefold(), error)
            raise

    def load(self, agent_id: str) -> Agent:
        self.summary(agent_id)
        key = agent_id.casefold()
        try:
            self._good_agents[key] = super().load(agent_id)
        except BrokenAgent as error:
            self._report(AGENT, key, error)
            if key not in self._good_agents:
                raise
        else:
            self._faults.succeeded(AGENT, key)
        return self._good_agents[key]

    def _index(self) -> JsonSource:
        try:
            self._good_index = super()._index()
        except BrokenAgent as error:
            self._report(INDEX, "file", error)
            if self._good_index is None:
                raise
        else:
            self._faults.succeeded(INDEX, "file")
            listed = [entry_id(entry) for entry in self.entries(self._good_index)]
            self._faults.end_all(AGENT, keep=listed)
        return self._good_index

    def _report(self, kind: str, subject: str, error: BrokenAgent) -> None:
        if not isinstance(error, ToolsNotReady):  # The server's own outage is reported.
            self._faults.failed(kind, subject, f"agents/{error}")
