"""The /country command, and the one message that asks a shop's admins to use it."""

from functools import partial

from bot.api import Flow, Text, quoted, workflow
from bot.errors import OperatorError
from bot.locales import t as common
from bot.runtime.tools.context import ToolEnvironment
from bot.shop import countries, integrations
from bot.shop.orders import lookup
from bot.shop.refunds import law, policy_file
from bot.shop.tables import ORDERS, Notice
from bot.shop.texts import t
from bot.store import people
from bot.store.database import Tx

NOTICE = "country"


@workflow(command=t.lazy("menu.country"), admins_only=True, available=lookup.exist)
def country(flow: Flow) -> Text:
    written = flow.goal.strip() or flow.ask(t("country.which"), choices={"": common("run.cancel")})
    if not written:
        return t("country.unchanged")
    if (code := countries.code(written)) is None:
        return t("country.unknown", words=quoted(written, 50))
    flow.call(policy_file.change_policy, values={"country": code})
    return describe_country(code)


def describe_country(code: str) -> Text:
    return t("country.in_eu" if code in law.EU else "country.elsewhere", name=countries.name(code))


async def ask_once(environment: ToolEnvironment) -> None:
    """Wait until the bot has orders and an admin, and then ask for the country if it is missing."""
    db = environment.db
    with db.hub.subscribe(ORDERS) as changes:
        while not (environment.rehearsal or await db.write_with_retry(partial(_ask, environment))):
            await changes.wait()


async def _ask(environment: ToolEnvironment, tx: Tx) -> bool:
    """Ask the admins if the time has come. Return whether there is nothing left to ask."""
    try:
        if await tx.get(Notice, NOTICE) or policy_file.load(environment.home).country:
            return True
    except OperatorError:
        return False
    is_shop = integrations.of(environment).gateways.shop or await lookup.exist(tx)
    if not (is_shop and await people.admins(tx)):
        return False
    tx.add(Notice(name=NOTICE))
    await people.tell_admins(tx, t("country.ask"), staff=False)
    return True
