"""The /setup workflow. Each answer is saved at once, so the admin can stop at any step."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bot.api import Flow, Refused, Text, workflow
from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.locales import joined
from bot.runtime.agents.schema import AgentError
from bot.shop.orders.upload import import_file
from bot.shop.refunds import policy_file
from bot.shop.setup import faq, policy_steps, practice, present
from bot.shop.setup.step import SKIP, Step, Stopped
from bot.shop.tables import Notice
from bot.shop.texts import t


def orders(step: Step) -> None:
    if step.now.has_live_shop:
        step.flow.say(step.headed(t("setup.orders_live")))
        return
    known = t("setup.orders_now", count=step.now.orders) if step.now.orders else None
    question: Text = joined([t("setup.ask_orders"), known], "\n\n")
    while not isinstance(file := step.ask_for_file(question), str):
        try:
            step.flow.say(import_file(step.flow, file))
            return
        except Refused as refusal:
            question = joined([refusal.text, t("setup.another_file")], "\n\n")


def test(step: Step) -> None:
    buttons = {"try": t("setup.try"), SKIP: t("setup.not_now")}
    if step.flow.choose(step.headed(t("setup.ask_test")), buttons, yes="try", no=SKIP) == "try":
        number = step.flow.call(practice.add_test_order)
        switch = None if step.now.at_desk else t("setup.switch", agent=present.DESK)
        step.flow.say(joined([switch, t("setup.testing", order=number)], "\n\n"))


STEPS: dict[str, Callable[[Step], None]] = {
    "name": policy_steps.name,
    "country": policy_steps.country,
    "returns": policy_steps.returns,
    "address": policy_steps.address,
    "hours": policy_steps.hours,
    "orders": orders,
    "faq": faq.step,
    "test": test,
}


@workflow(command=t.lazy("menu.setup"), admins_only=True, steps=500)
def setup(flow: Flow) -> Text | None:
    flow.call(present.begin_setup)
    try:
        if only := _named_step(flow.goal):
            STEPS[only](Step(flow, t(f"setup.{only}"), flow.call(present.read_setup), alone=True))
            return None
        for number, (name, take) in enumerate(STEPS.items(), start=1):
            now = flow.call(present.read_setup)
            if number == 1:
                flow.say(t("setup.welcome", count=len(STEPS)))
            if take is test:
                flow.say(now.summary())
            heading = t("setup.step", number=number, count=len(STEPS), name=t(f"setup.{name}"))
            take(Step(flow, heading, now))
    except Stopped:
        return t("setup.stopped")
    return None


def _named_step(words: str) -> str | None:
    """Return the step that `/setup hours` or `/setup orari` asks for."""
    typed = {*re.findall(r"\w+", words.casefold())}
    for name in STEPS:
        titles = " ".join(t(f"setup.{name}").values()).casefold()
        if typed and typed <= {name, *re.findall(r"\w+", titles)}:
            return name
    return None


async def start_if_new(home: Path, ctx: HandlerContext) -> bool:
    """Start /setup for the first admin of a shop that has no settings. Return whether it did."""
    if not (ctx.person.is_admin and ctx.chat.private):
        return False
    with suppress(AgentError):
        is_shop = ctx.services.agents.default_id() == present.DESK
        has_policy = (home / policy_file.FILE).exists()
        if is_shop and not has_policy and await ctx.tx.get(Notice, present.NOTICE) is None:
            await turns.start_workflow(ctx, "", workflow=setup)
            return True
    return False
