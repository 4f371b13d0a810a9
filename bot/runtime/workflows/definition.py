"""Defines the `@workflow` decorator, and replays a workflow to find its next action."""

import asyncio
import inspect
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from bot.locales import Text, t
from bot.runtime.actions import (
    Action,
    Reply,
)
from bot.runtime.plugins.code import (
    PluginCode,
    PluginFault,
    UsageError,
    check_text,
    is_builtin,
)
from bot.runtime.plugins.runner import PluginRunner, resolved
from bot.runtime.steps import needed_approval
from bot.runtime.tools.context import User
from bot.runtime.tools.definition import Refused
from bot.runtime.workflows.flow import Declined, EndOfReplay, Failed, Flow
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Role, Run, Step

START = "start"
"""This button action starts a workflow."""
REPLAY_SECONDS = 5.0
AVAILABLE_SECONDS = 2.0
_NOT_PLAIN = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction


@dataclass(frozen=True)
class Button:
    """A tap starts the workflow, with `goal` as its `flow.goal`, and removes this button."""

    label: Text
    workflow: "Workflow"
    goal: str = ""

    def only_for(self, user_id: int) -> outbox.Button:
        target = self.workflow.name, self.workflow.builtin
        return outbox.Button(self.label, (START, user_id, *target, self.goal))


@dataclass(frozen=True)
class Offer:
    """A workflow returns this to put buttons under its last message. No run waits for the tap."""

    text: Text
    buttons: Sequence[Button]


@dataclass(frozen=True, eq=False)
class Workflow:
    name: str
    function: Callable[[Flow], Text | Offer | None]
    command: Text | None
    admins_only: bool
    private: bool
    steps: int
    available: Callable[[Tx], Awaitable[bool]] | None
    opens: tuple[str, ...] = ()
    staff: bool = False
    load_id: str = field(default_factory=lambda: secrets.token_hex(4))
    """This id changes at every start. A question that was stored with the current id came from
    this code, so its text is not compared."""

    @property
    def builtin(self) -> bool:
        return is_builtin(self.function)

    def allows(self, role: str) -> bool:
        return not self.admins_only or role == Role.ADMIN or (self.staff and role == Role.STAFF)

    @cached_property
    def code(self) -> PluginCode | None:
        return PluginCode.of(self.function, f"the workflow {self.name}")

    @cached_property
    def available_code(self) -> PluginCode | None:
        label = f"available= of the workflow {self.name}"
        return PluginCode.of(self.available, label) if self.available else None

    async def is_open(self, tx: Tx, plugins: PluginRunner) -> bool:
        """Return whether the workflow is available. A check that fails counts as False."""
        if (available := self.available) is None:
            return True

        async def check(session: Tx) -> bool:
            return bool(await resolved(available(session)))

        try:
            return await plugins.call_in(tx, self.available_code, check, AVAILABLE_SECONDS)
        except PluginFault:
            return False

    async def next_action(self, run: Run, steps: Sequence[Step], plugins: PluginRunner) -> Action:
        """Replay the function. A plugin's function runs in a thread, since it may block."""
        # The loop itself tells the user how an approved call ended.
        told = bool(steps) and needed_approval(steps[-1])
        replay = partial(self._replay, Flow(run, steps, self.load_id), told=told)
        if self.code is None:
            return replay()
        return await plugins.call(
            self.code,
            partial(asyncio.to_thread, replay),
            REPLAY_SECONDS,
            proves_health=lambda action: isinstance(action, Reply),
        )

    def _replay(self, flow: Flow, *, told: bool) -> Action:
        try:
            last_message = self.function(flow)
        except EndOfReplay:
            last_message = None
        except Refused as refusal:
            last_message = None if told else refusal.text
        except (Declined, Failed):
            last_message = None if told else t("run.failed")
        if flow.next_action:  # This holds even if a bare `except:` has swallowed the exception.
            return flow.next_action
        if isinstance(last_message, Offer):
            return _reply_with(last_message, flow.user)
        check_text(last_message or None, "a workflow's result", optional=True)
        return Reply(last_message)


def _reply_with(offer: Offer, user: User) -> Reply:
    check_text(offer.text, "an offer")
    for button in offer.buttons:
        if not (isinstance(button, Button) and isinstance(button.workflow, Workflow)):
            raise UsageError("an offer takes buttons such as Button(label, a_workflow)")
        if not isinstance(button.goal, str):
            raise UsageError("a button's goal must be a string")
        check_text(button.label, "a button's label")
    return Reply(offer.text, buttons=[button.only_for(user.id) for button in offer.buttons])


def workflow(
    *,
    command: Text | None = None,
    admins_only: bool = False,
    staff: bool = False,
    private: bool = True,
    steps: int = 20,
    available: Callable[[Tx], Awaitable[bool]] | None = None,
    opens: tuple[str, ...] = (),
) -> Callable[[Callable[[Flow], Any]], Workflow]:
    """Make a function a workflow. Its return value is the last message to the user.

    `command` is the workflow's line in the menu. With it, `/its_name` starts the workflow from any
    agent. A file whose name ends in one of `opens` starts the workflow too.

    A `private` workflow that starts in a group continues in the user's private chat. A workflow is
    hidden while `available` returns False. With `staff`, staff may use an `admins_only` workflow.
    """
    check_text(command or None, "command=", optional=True)
    if not (available is None or callable(available)):
        raise UsageError("available= must be a function.")
    if not (isinstance(steps, int) and steps > 0):
        raise UsageError("steps= must be a whole number above 0.")
    endings = (opens,) if isinstance(opens, str) else tuple(opens)
    if not all(isinstance(ending, str) for ending in endings):
        raise UsageError('opens= must hold the endings of file names, such as (".csv",).')

    def decorate(function: Callable[[Flow], Any]) -> Workflow:
        name = function.__name__
        if any(is_kind(inspect.unwrap(function)) for is_kind in _NOT_PLAIN):
            raise UsageError(
                f"The workflow {name} must be a plain function: remove async and yield."
            )
        try:
            inspect.signature(function, follow_wrapped=False).bind(Flow)
        except TypeError:
            raise UsageError(f"The workflow {name} must take one argument, the flow.") from None
        return Workflow(
            name, function, command, admins_only, private, steps, available, endings, staff
        )

    return decorate
