"""Exchanging goods, and changing an order before it leaves the shop. An admin does both by hand."""

from bot.api import Context, Flow, Text, tool
from bot.locales import joined
from bot.runtime.gathering import gather
from bot.shop.cases import mentions
from bot.shop.cases.conditions import OrderFacts
from bot.shop.cases.items import pick_items
from bot.shop.cases.request import ask_admins
from bot.shop.orders.ownership import own_order
from bot.shop.refunds import policy_file, terms
from bot.shop.refunds.quotes import listed
from bot.shop.texts import t

EXCHANGE = "exchange"
SEND, ADD = "send", "add"


def change(flow: Flow, order: str, what: str | None = None) -> None:
    """Ask for another address, date or item on an order that has not been shipped."""
    what = what or mentions.kind_of_change(flow.said.text, order)
    stated = mentions.states_change(flow.said.text, what, order)
    title = t(f"change.title_{what}", order=order)
    summary = t("change.confirm", title=title)
    _complete_wish(flow, summary if stated else None, t(f"change.ask_{what}", order=order))
    ask_admins(
        flow,
        "change",
        title,
        order=order,
        urgent=True,
        unshipped=True,
        approve=t("change.approve"),
        approved=t("change.approved", title=title),
    )


def exchange_items(flow: Flow, order: str, facts: OrderFacts) -> None:
    """Ask which items go back, and what the customer wants instead."""
    items = pick_items(flow, facts.items, t("exchange.which"))
    what = listed(items) if items else t("exchange.goods")
    stated = mentions.names_variant(flow.said.text, items, order)
    summary = t("exchange.confirm", items=what, order=order)
    _complete_wish(flow, summary if stated else None, t("exchange.ask", items=what))
    rule, how_to_return = flow.call(exchange_terms, order=order, items=items)
    ask_admins(
        flow,
        EXCHANGE,
        t("exchange.title", order=order),
        order=order,
        details=rule,
        items=items,
        replaces=True,
        approve=t("exchange.approve"),
        approved=joined([t("exchange.approved", items=what, order=order), how_to_return]),
    )


@tool(read_only=True)
async def exchange_terms(ctx: Context, order: str, items: dict[str, int]) -> tuple[Text, Text]:
    """Return what the policy says about returning these items, and how to send them back."""
    policy = policy_file.current(ctx)
    async with ctx.read() as tx:
        found = await own_order(tx, ctx, order)
    rule = terms.of_return(policy, found, policy_file.today(ctx.home)).why
    excluded = {name: count for name, count in items.items() if policy.excludes(name)}
    warning = t("exchange.excluded", items=listed(excluded)) if excluded else None
    return joined([warning, t("exchange.rule", why=rule)]), policy.how_to_return(None)


def _complete_wish(flow: Flow, summary: Text | None, question: Text) -> None:
    """Have the customer confirm the `summary` of a wish that they have stated, or else state it."""
    buttons = {SEND: t("change.send"), ADD: t("change.add")}
    if summary is None or flow.choose(summary, buttons, yes=SEND, no=ADD) == ADD:
        gather(flow, question, once=True, done=t("change.said"))
