"""The policy of a message that asks for one of its agent's `triggers`."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bot.runtime.actions import Decision, Route, Split
from bot.runtime.agents.schema import MEMORY_TRIGGERS, Caps
from bot.runtime.policies.base import Policy
from bot.runtime.tools.definition import Tool
from bot.runtime.workflows.definition import Workflow
from bot.store.database import Database, Tx
from bot.store.tables import Run

_THEN_A_QUESTION = re.compile(r"(?s)(.*\w{3}[.!])\s+([^.!?]{10,}\?)\s*")


@dataclass(frozen=True)
class TriggerPolicy:
    """This policy gives the run to the workflow, with the message as its goal."""

    workflow: Workflow
    asked_for: Callable[[str], Iterable[str]]
    applies: Callable[[Tx, Run], Awaitable[bool]] | None
    db: Database
    otherwise: Policy
    """This takes a message whose words turn out to refer to nothing."""

    @property
    def caps(self) -> Caps:
        return self.otherwise.caps

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self.otherwise.tools

    async def decide(self, run: Run) -> Decision:
        if not await self._is_request(run):
            return await self.otherwise.decide(run)
        name = self.workflow.name
        # In "Remember that I am vegan. What can I cook?", the question is no part of the fact.
        two = name in MEMORY_TRIGGERS and _THEN_A_QUESTION.fullmatch(run.input_text)
        if two and not run.next_wish and name in self.asked_for(two[1]):
            return Decision(Split(two[1], two[2]))
        return Decision(Route(name, name, 1.0, self.workflow.private, self.workflow.builtin))

    async def _is_request(self, run: Run) -> bool:
        if self.applies is None:
            return True
        async with self.db.read() as tx:
            return await self.applies(tx, run)
