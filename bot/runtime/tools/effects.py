"""Code adds a note to an agent's reply that says which of its acting tools really ran.

A model can claim an action that it never took. The note stays out of the conversation's history,
because the model would learn to write it.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bot.locales import Text, joined, t
from bot.runtime import steps
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import AgentError
from bot.runtime.steps import CallStep
from bot.runtime.tools.definition import Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store.tables import Run, StepState

MARK = "⚙️"
"""Each line of a note starts with this sign."""
_OUTCOMES: Mapping[str, str] = {
    StepState.OK: "ok",
    StepState.REFUSED: "refused",
    StepState.DECLINED: "declined",
    StepState.ERROR: "error",
    StepState.STARTED: "unknown",
    StepState.UNKNOWN: "unknown",
}


def note(run: Run, tools: Mapping[str, Tool[Any]], *, replies: bool) -> Text | None:
    """Return the note for a run that is ending, or None if it needs none.

    A run that ends without a reply needs a note only if it made a call that needed no approval. The
    user has already been told the outcome of each call that needed one.
    """
    if run.workflow:
        return None
    acting = {name for name, tool in tools.items() if not tool.read_only}
    calls = [
        (step, call)
        for step, call in steps.calls(run)
        if call.name in acting or call.needed_approval
    ]
    if not replies and all(call.needed_approval for _, call in calls):
        return None
    lines = [
        t(f"effects.{_OUTCOMES.get(step.state, 'not_run')}", tool=call.name) for step, call in calls
    ]
    if not (lines or acting):
        return None
    return joined(joined([MARK, line], " ") for line in lines or [t("effects.none")])


def tools_of(run: Run, agents: AgentFolder, registry: ToolRegistry) -> Mapping[str, Tool[Any]]:
    """Return the tools of the run's agent or, if its file is broken, those that the run called."""
    names = [call.name for _, call in steps.calls(run)]
    if run.conversation and not run.workflow:
        with suppress(AgentError):
            names = list(agents.load(run.conversation.agent).tools)
    return {name: registry.tools[name] for name in names if name in registry.tools}


def acting_calls(run: Run, registry: ToolRegistry) -> list[CallStep]:
    """Return the calls that asked an admin, or whose tool is not known to be read-only."""
    return [
        call
        for step, call in steps.calls(run)
        if step.state != StepState.TODO
        and (call.needed_approval or not ((tool := registry.tool_of(step)) and tool.read_only))
    ]


def without_note(quote: str | None) -> str | None:
    """Return a quoted message without the lines of its note."""
    lines = (quote or "").splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(MARK)).rstrip() or None
