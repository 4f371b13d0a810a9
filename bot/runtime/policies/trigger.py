"""The policy of a message that asks for one of its agent's `triggers`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bot.runtime.actions import Decision, Route, Split
from bot.runtime.agents.schema import MEMORY_TRIGGERS, Caps
from bot.runtime.tools.definition import Tool
from bot.runtime.workflows import Workflow
from bot.store.tables import Run

_THEN_A_QUESTION = re.compile(r"(?s)(.*\w{3}[.!])\s+([^.!?]{10,}\?)\s*")


@dataclass(frozen=True)
class TriggerPolicy:
    """This policy gives the run to the workflow, with the message as its goal."""

    workflow: Workflow
    is_asked_for: Callable[[str], bool]
    caps: Caps = field(default_factory=Caps)
    tools: Mapping[str, Tool[Any]] = field(default_factory=dict)

    async def decide(self, run: Run) -> Decision:
        name = self.workflow.name
        # In "Remember that I am vegan. What can I cook?", the question is no part of the fact.
        two = name in MEMORY_TRIGGERS and _THEN_A_QUESTION.fullmatch(run.input_text)
        if two and not run.next_wish and self.is_asked_for(two[1]):
            return Decision(Split(two[1], two[2]))
        return Decision(Route(name, name, 1.0, self.workflow.private, self.workflow.builtin))
