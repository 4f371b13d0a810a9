"""The question with which an admin sets how much a member of staff may approve."""

import re
from decimal import Decimal

from babel.numbers import get_currency_symbol, is_currency
from sqlalchemy import func, select

from bot.api import Context, Flow, Refused, Text, tool, workflow
from bot.locales import joined
from bot.locales import t as common
from bot.runtime.tools.definition import require_admin
from bot.shop.money import decimals, money
from bot.shop.orders import extract
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import Person, Role

_SYMBOLS = {"€": "EUR", "£": "GBP", "$": "USD", "¥": "JPY"}


@workflow(admins_only=True)
def staff_limit(flow: Flow) -> Text | None:
    """The button Set the limit in /people starts this, with the person's id."""
    question, cancel = flow.call(limit_question, person=flow.goal), {"": common("run.cancel")}
    while answer := flow.ask(question, r"\d", cancel):
        if outcome := flow.call(set_limit, person=flow.goal, written=answer):
            return outcome
        question = t("limit.unclear")
    return t("limit.unchanged")


@tool(read_only=True)
async def limit_question(ctx: Context, person: int) -> Text:
    """Return the question that asks for a limit, after the present one."""
    async with ctx.read() as tx:
        return joined([_describe(await _member(tx, ctx, person)), t("limit.ask")], "\n\n")


@tool(repeatable=True)
async def set_limit(ctx: Context, person: int, written: str) -> Text | None:
    """Set a limit in one currency, and tell its holder. Return None if the text is no amount."""
    async with ctx.write() as tx:
        member = await _member(tx, ctx, person)
        currency = _currency(written, await _currencies(tx))
        number = re.sub(r"(?i)\b[a-z]{3}\b", "", written).strip()
        amount = extract.amount(number, decimals(currency)) if currency else None
        if currency is None or amount is None:
            return None
        limits = (member.limits or {}) | {currency: str(amount)}
        member.limits = {code: most for code, most in limits.items() if Decimal(most)}
        chat = await people.private_chat(tx, member)
        outbox.send(tx, chat, _describe(member, "own_"), data_subject=member.id)
        return _describe(member)


async def _member(tx: Tx, ctx: Context, person_id: int) -> Person:
    require_admin(ctx)
    person = await tx.get_one(Person, person_id)
    if person.acting_role != Role.STAFF:
        raise Refused(t("limit.not_staff"))
    return person


def _describe(member: Person, prefix: str = "") -> Text:
    who, limits = people.named(member), member.limits or {}
    amounts = [money(Decimal(most), currency) for currency, most in limits.items()]
    if not amounts:
        return t(f"limit.{prefix}none", who=who)
    return t(f"limit.{prefix}up_to", who=who, amounts=joined(amounts, " / "))


async def _currencies(tx: Tx) -> list[str]:
    """Return the currencies of the shop's orders, the commonest first."""
    by_use = select(Order.currency).group_by(Order.currency).order_by(func.count().desc())
    return list(await tx.scalars(by_use))


def _currency(written: str, in_use: list[str]) -> str | None:
    """Return the currency that the text names, or else the shop's commonest."""
    if code := re.search(r"[A-Z]{3}", written.upper()):
        return code[0] if is_currency(code[0]) else None
    for symbol, usual in _SYMBOLS.items():
        if symbol in written:
            return next((x for x in in_use if symbol in get_currency_symbol(x, "en")), usual)
    return next(iter(in_use), None)
