"""The part "ask for a time zone", for any workflow."""

from zoneinfo import ZoneInfo

from bot.locales import Text, joined, t
from bot.runtime.actions import MAX_BUTTONS
from bot.runtime.time_zones.finding import find_zones, zone_name
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows.flow import Flow
from bot.store.tables import Person

TRIES = 3


def ask_zone(flow: Flow, question: Text, answer: str = "") -> ZoneInfo:
    """Ask for a place, an offset or the present time, until only one zone fits.

    An `answer` that the user has already given takes the place of the first question.
    """
    hint = t("zone.hint")
    answer = answer or flow.ask(flow.with_reply_hint(joined([question, hint], " ")))
    for tries_left in reversed(range(TRIES)):
        found = flow.call(match_time_zones, written=answer[:200])
        if len(found) == 1:
            return ZoneInfo(next(iter(found)))
        if tries_left:
            again = t("zone.which") if found else t("zone.unknown")
            if (answer := flow.ask(flow.with_reply_hint(again), choices=found)) in found:
                return ZoneInfo(answer)
    raise Refused(t("zone.given_up"))


def user_zone(flow: Flow) -> ZoneInfo:
    """Return the user's time zone. They are asked for it only once."""
    if known := flow.call(read_time_zone):
        return ZoneInfo(known)
    zone = ask_zone(flow, t("zone.ask"))
    flow.call(store_time_zone, key=zone.key)
    return zone


@tool(read_only=True)
def match_time_zones(ctx: Context, written: str) -> dict[str, Text]:
    """Name the likeliest time zones for a place, an offset or a present time."""
    zones = find_zones(written, ctx.now(), ctx.user.language)[:MAX_BUTTONS]
    return {x.key: joined([zone_name(x), f"({ctx.now().astimezone(x):%H:%M})"], " ") for x in zones}


@tool(read_only=True)
async def read_time_zone(ctx: Context) -> str | None:
    """The user's time zone, if they have given it."""
    async with ctx.read() as tx:
        return (await tx.get_one(Person, ctx.user.id)).time_zone


@tool(repeatable=True)
async def store_time_zone(ctx: Context, key: str) -> None:
    """Keep the user's time zone, such as Europe/Rome."""
    async with ctx.write() as tx:
        (await tx.get_one(Person, ctx.user.id)).time_zone = ZoneInfo(key).key
