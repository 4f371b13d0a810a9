"""The /country command, and the one message that asks a shop's admins to use it."""

import re
import tomllib
from functools import partial
from pathlib import Path

from bot.api import Context, Flow, Refused, Text, quoted, tool, workflow
from bot.errors import OperatorError
from bot.locales import t as common
from bot.runtime.agents import jsonfile
from bot.runtime.tools.context import ToolEnvironment
from bot.shop import countries, integrations
from bot.shop.orders import lookup
from bot.shop.refunds import law, policy_file
from bot.shop.refunds.reports import require_admin
from bot.shop.tables import ORDERS, Notice
from bot.shop.texts import t
from bot.store import people
from bot.store.database import Tx

NOTICE = "country"
_LINE = re.compile(r"""^[ \t]*["']?country["']?[ \t]*=.*\n?""", re.MULTILINE)


@workflow(command=t.lazy("menu.country"), admins_only=True, available=lookup.exist)
def country(flow: Flow) -> Text:
    written = flow.goal.strip() or flow.ask(t("country.which"), choices={"": common("run.cancel")})
    return flow.call(set_country, written=written) if written else t("country.unchanged")


@tool(repeatable=True)
async def set_country(ctx: Context, written: str) -> Text:
    """Write the shop's country into the policy file, and keep the rest of the file as it is."""
    require_admin(ctx)
    if (code := countries.code(written)) is None:
        raise Refused(t("country.unknown", words=quoted(written, 50)))
    policy_file.current(ctx)
    try:
        _write((ctx.home / policy_file.FILE).resolve(), code)
    except (OSError, ValueError) as error:
        raise Refused(t("country.by_hand", code=code, cause=str(error))) from None
    return t("country.in_eu" if code in law.EU else "country.elsewhere", name=countries.name(code))


def _write(path: Path, code: str) -> None:
    old = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    before = tomllib.loads(old)
    new = f'country = "{code}"\n' + (_LINE.sub("", old, count=1) if "country" in before else old)
    if tomllib.loads(new) != before | {"country": code}:
        raise ValueError("Another setting would change too.")
    jsonfile.write_text(path, new)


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
    is_shop = integrations.of(environment).gateways.woocommerce or await lookup.exist(tx)
    if not (is_shop and await people.admins(tx)):
        return False
    tx.add(Notice(name=NOTICE))
    await people.tell_admins(tx, t("country.ask"), staff=False)
    return True
