"""A button of a workflow's `Offer` starts another workflow."""

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.chat.events import ButtonPressed
from bot.locales import t
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Outgoing


async def tap(ctx: HandlerContext, person_id: int, name: str, builtin: bool, goal: str) -> None:
    if person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    if (workflow := ctx.services.registry.workflow(name, builtin=builtin)) is None:
        raise Refused(t("run.changed"))
    assert isinstance(ctx.event, ButtonPressed)
    await _remove_button(ctx.tx, ctx.event.data)
    await turns.start_workflow(ctx, goal, workflow=workflow)


async def _remove_button(tx: Tx, data: str) -> None:
    message = await tx.get_one(Outgoing, int(data.partition(":")[0]))
    others = [
        [outbox.Button(**each) for each in row if outbox.callback_data(message, each) != data]
        for row in message.buttons
    ]
    outbox.edit(message, buttons=others)
