"""The policy of a new message to an agent that has `triggers`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bot.runtime.actions import Decision, Route, Split
from bot.runtime.agents.schema import MEMORY_TRIGGERS
from bot.runtime.policies.base import Policy, ReadsAhead, Wrapper
from bot.runtime.recognition import Recognition
from bot.runtime.workflows.definition import Workflow
from bot.store.database import Database
from bot.store.tables import Run

_THEN_A_QUESTION = re.compile(r"(?s)(.*\w{3}[.!])\s+([^.!?]{10,}\?)\s*")


@dataclass(frozen=True)
class TriggerPolicy(Wrapper[Policy]):
    """This policy gives the run to the workflow that it asks for, with the message as its goal."""

    recognition: Recognition
    workflows: Mapping[str, Workflow]
    db: Database

    async def decide(self, run: Run) -> Decision:
        if (name := await self._asked_for(run, run.input_text)) is None:
            return await self.inner.decide(run)
        # In "Remember that I am vegan. What can I cook?", the question is no part of the fact.
        two = name in MEMORY_TRIGGERS and _THEN_A_QUESTION.fullmatch(run.input_text)
        if two and not run.next_wish and name == await self._asked_for(run, two[1]):
            return Decision(Split(two[1], two[2]))
        workflow = self.workflows[name]
        return Decision(Route(name, name, 1.0, workflow.private, workflow.builtin))

    async def read_ahead(self, run: Run, seconds: float) -> None:
        has_phrase = any(self.recognition.by_phrase(run.input_text))
        if isinstance(self.inner, ReadsAhead) and not has_phrase:
            await self.inner.read_ahead(run, seconds)

    async def _asked_for(self, run: Run, message: str) -> str | None:
        for name in self.recognition.by_phrase(message):
            recogniser = self.recognition.recognisers.get(name)
            if recogniser is None or recogniser.applies is None:
                return name
            async with self.db.read() as tx:
                if await recogniser.applies(tx, run):
                    return name
        return await self.recognition.by_meaning(message)
