"""A tool is a typed function with a docstring."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, Generic, Protocol, TypeVar, overload

from bot.clock import now
from bot.llm.model import ToolSpec
from bot.locales import Text, localize, t
from bot.runtime.actions import ANYTHING
from bot.runtime.plugins.code import PluginCode, UsageError, check_choices, check_text, is_builtin
from bot.runtime.plugins.runner import resolved
from bot.runtime.tools.context import Context
from bot.runtime.tools.signature import Arguments, FunctionSignature, Signature

R = TypeVar("R")

MIN_RETRY_SECONDS = 1


class Refused(Exception):
    """A tool raises this to refuse a call. The text tells the user why."""

    def __init__(self, text: Text) -> None:
        check_text(text, "a refusal")
        super().__init__(localize(text, "en"))
        self.text = text


def require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(t("access.admins_only"))


class Later(Exception):
    """A repeatable tool raises this when it has no result yet, to be retried after `seconds`."""

    def __init__(self, seconds: float) -> None:
        # The time is worked out here, so that a bad argument is the tool's own error.
        self.retry_at = now() + timedelta(seconds=max(seconds, MIN_RETRY_SECONDS))


@dataclass(frozen=True)
class Amendment:
    """A button with which an admin approves something other than what was asked."""

    label: Text
    question: Text
    expects: str = ANYTHING
    """With the groups `answer` and `reason`, the second becomes `Context.reason`."""
    required: bool = False
    """The card has no plain Approve button, so an admin must type something to approve."""

    def __post_init__(self) -> None:
        check_text(self.label, "an amendment's label")
        check_text(self.question, "an amendment's question")
        re.compile(self.expects)

    def split(self, text: str) -> tuple[str, str]:
        """Return an admin's answer, and the reason that they added to it, if any."""
        found = re.search(self.expects, text)
        if found and found.groupdict().keys() >= {"answer", "reason"}:
            return found["answer"], (found["reason"] or "").strip()
        return text, ""


@dataclass(frozen=True)
class Cost:
    """What an approval would give away. Staff may approve it if their limit covers it."""

    amount: Decimal = Decimal(0)
    currency: str = ""
    customers: Sequence[int] = ()
    """The ids of the people who would gain. Staff among them may not approve."""


@dataclass(frozen=True)
class Card:
    """A card is a request as the admins see it. Pass untrusted text through `quoted`."""

    title: Text
    """The title names the request, to the user too: "refund of €60.00 for order 1002"."""
    details: Text | None = None
    photos: Sequence[str] = ()
    """The `ref` of each photo to show with the card."""
    amendment: Amendment | None = None
    """The admin's answer goes to the tool's `on_amend`."""
    automatic: bool = False
    """The request is approved at once, and the admins get the card already decided."""
    choices: Mapping[str, Text] = field(default_factory=dict)
    """These buttons replace Approve and Reject. Each runs the tool with its key as `choice`.

    Such a card is a task for the admins. It never expires, and the user cannot withdraw it.
    """
    expires: bool = True
    """If false, the request waits until an admin decides or the user withdraws it."""
    acknowledgement: Text | None = None
    """The user gets this when the request is stored, in place of "I've asked an admin"."""
    urgent: bool = False
    """The card is marked, comes first in /pending, and gets its first reminder early."""
    explained_choice: str | None = None
    """The key of a choice that gets a second button, which asks the admin for their reason."""
    unrelated: Sequence[str] = ()
    """The card leaves out these messages of the user, which were about another matter."""

    def __post_init__(self) -> None:
        check_text(self.title, "a card's title")
        check_text(self.details, "a card's details", optional=True)
        check_text(self.acknowledgement, "a card's acknowledgement", optional=True)
        check_choices(self.choices)
        if self.explained_choice not in (None, *self.choices):
            raise UsageError("a card's explained_choice must be a key of its choices")
        if isinstance(self.photos, str) or not all(isinstance(ref, str) for ref in self.photos):
            raise UsageError("a card's photos must be a list of refs")
        if not isinstance(self.amendment, Amendment | None):
            raise UsageError("a card's amendment must be an Amendment")


@dataclass(frozen=True)
class Report:
    """An approved tool returns this to tell the user and the admins what really happened."""

    user: Text | None
    admins: Text
    then: str | None = None
    """This names a follow-up workflow, which gets this call's key as `flow.goal`.

    The user cannot stop the follow-up. Each `Report` from its tools updates this call's card.
    """

    def __post_init__(self) -> None:
        check_text(self.user, "a report for the user", optional=True)
        check_text(self.admins, "a report for the admins", optional=True)
        if not isinstance(self.then, str | None):
            raise UsageError("then= must be a workflow's name, as a string")


RequestHook = Callable[..., Awaitable[Card]]
DecisionHook = Callable[..., Awaitable[None]]
AmendHook = Callable[..., Awaitable[Arguments]]
CostHook = Callable[..., Awaitable[Cost | None]]


@dataclass(eq=False)
class Tool(Generic[R]):
    name: str
    description: str
    signature: Signature
    run: Callable[[Context, dict[str, Any]], Awaitable[R]]
    read_only: bool = False
    needs_approval: bool = False
    repeatable: bool = False
    timeout: float = 30.0
    builtin: bool = False
    code: PluginCode | None = None
    """This is None unless the tool comes from a plugin."""
    request_hook: RequestHook | None = field(default=None, init=False)
    decision_hook: DecisionHook | None = field(default=None, init=False)
    amend_hook: AmendHook | None = field(default=None, init=False)
    cost_hook: CostHook | None = field(default=None, init=False)

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.signature.schema)

    def on_request(self, hook: RequestHook) -> RequestHook:
        """`hook(ctx, **arguments)` writes the card, in the transaction that stores the request."""
        self.request_hook = hook
        return hook

    def on_decision(self, hook: DecisionHook) -> DecisionHook:
        """`hook(ctx, verdict, **arguments)` runs in the transaction that ends the wait.

        If it raises `Refused` at an approval, the request is cancelled instead.
        """
        self.decision_hook = hook
        return hook

    def on_amend(self, hook: AmendHook) -> AmendHook:
        """`hook(ctx, words, **arguments)` returns the arguments that an admin's answer changes.

        If it raises `Refused`, the request goes on waiting.
        """
        self.amend_hook = hook
        return hook

    def on_cost(self, hook: CostHook) -> CostHook:
        """`hook(ctx, **arguments)` returns what the call would cost, or None to require an admin.

        Without this hook only an admin can approve. It is for built-in tools, and is not public.
        """
        self.cost_hook = hook
        return hook


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[..., Awaitable[R]], /) -> Tool[R]: ...
    @overload
    def __call__(self, function: Callable[..., R], /) -> Tool[R]: ...


def tool(
    *,
    read_only: bool = False,
    needs_approval: bool = False,
    repeatable: bool = False,
    timeout: float = 30.0,
) -> _Decorator:
    """Make a function a tool. At least one of the three flags must be set.

    `read_only` means that the tool changes nothing. `needs_approval` means that each call waits for
    an admin. `repeatable` means that the tool is idempotent for a given `Context.key`.

    A read-only or repeatable call that a crash interrupts is run again. Any other interrupted call
    is reported to the admins.
    """
    if not (read_only or needs_approval or repeatable):
        raise TypeError("Mark the tool read_only=True, needs_approval=True or repeatable=True.")
    if not timeout > 0:
        raise ValueError("A tool's timeout must be more than 0 seconds.")

    def decorate(function: Callable[..., Any], /) -> Tool[Any]:
        description = inspect.getdoc(function)
        if not description:
            raise TypeError(f"The tool {function.__name__} needs a docstring: the model reads it.")
        code = PluginCode.of(function, f"the tool {function.__name__}")
        signature = FunctionSignature(function, code)

        async def run(context: Context, arguments: dict[str, Any]) -> Any:
            given = (context,) if signature.takes_context else ()
            if inspect.iscoroutinefunction(function):
                return await function(*given, **arguments)
            return await resolved(await asyncio.to_thread(function, *given, **arguments))

        flags = read_only, needs_approval, repeatable or read_only
        name = function.__name__
        return Tool(name, description, signature, run, *flags, timeout, is_builtin(function), code)

    return decorate
