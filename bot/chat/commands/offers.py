"""A button of a workflow's `Offer` starts another workflow."""

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.chat.events import ButtonPressed
from bot.locales import t
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.tables import Outgoing


async def tap(ctx: HandlerContext, person_id: int, name: str, builtin: bool, goal: str) -> None:
    if person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    if (workflow := ctx.services.registry.workflow(name, builtin=builtin)) is None:
        raise Refused(t("run.changed"))
    message = await ctx.tapped_message()
    assert message and isinstance(ctx.event, ButtonPressed)
    _remove_button(message, ctx.event.data)
    await turns.start_workflow(ctx, goal, workflow=workflow)


def _remove_button(message: Outgoing, data: str) -> None:
    others = [
        [outbox.Button(**each) for each in row if outbox.callback_data(message, each) != data]
        for row in message.buttons
    ]
    outbox.edit(message, buttons=others)
