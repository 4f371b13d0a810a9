"""What /report and /refunds share: an admin's period, and messages about many people."""

from collections.abc import Awaitable, Callable, Sequence

from sqlalchemy import func, select

from bot.api import Context, Refused, Text
from bot.runtime.tools.definition import require_admin
from bot.shop.refunds import policy_file
from bot.shop.reports import periods
from bot.store import outbox, people
from bot.store.tables import Person

Message = tuple[Text, outbox.OutgoingFile | None]


def period_of(ctx: Context, written: str) -> periods.Period:
    try:
        return periods.parse(written, policy_file.current(ctx).time_zone)
    except periods.UnknownPeriod as error:
        raise Refused(error.text) from None


async def send(ctx: Context, write: Callable[[], Awaitable[Sequence[Message]]]) -> None:
    """Send an admin these messages. They are written again if anyone has used /forget meanwhile.

    The messages are in no step and no file on disk, where /forget could not erase them.
    """
    require_admin(ctx)
    last_erasure = select(func.max(Person.forgotten_at))
    while True:
        async with ctx.read() as tx:
            before = await tx.scalar(last_erasure)
        messages = await write()
        async with ctx.write() as tx:
            if await tx.scalar(last_erasure) == before:
                chat = await people.private_chat(tx, await tx.get_one(Person, ctx.user.id))
                for text, file in messages:
                    outbox.send(tx, chat, text, file=file, tag=outbox.ABOUT_MANY, admins_only=True)
                return
