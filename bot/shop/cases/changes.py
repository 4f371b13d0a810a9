"""Exchanging goods, and changing an order before it leaves the shop. An admin does both by hand."""

from collections.abc import Callable
from functools import partial

from bot.api import Context, Flow, Text, tool
from bot.locales import joined
from bot.shop.cases import kinds, mentions
from bot.shop.cases.conditions import OrderFacts
from bot.shop.cases.items import pick_items
from bot.shop.cases.request import ask_admins
from bot.shop.orders.items import listed
from bot.shop.orders.ownership import own_order
from bot.shop.refunds import policy_file, terms
from bot.shop.texts import t

SEND, ADD = "/send", "/add"


def change(flow: Flow, order: str, what: str | None = None) -> None:
    """Ask for another address, date or item on an order that has not been shipped."""
    what = what or mentions.kind_of_change(flow.said.text, order)
    states_wish = partial(mentions.states_change, kind=what, order=order)
    title = t(f"change.title_{what}", order=order)
    summary = t("change.confirm", title=title)
    _complete_wish(flow, states_wish, summary, t(f"change.ask_{what}", order=order))
    ask_admins(
        flow,
        kinds.CHANGE,
        title,
        order=order,
        urgent=True,
        unshipped=True,
        approve=t("change.approve"),
        approved=t("change.approved", title=title),
    )


def exchange_items(flow: Flow, facts: OrderFacts) -> None:
    """Ask which items go back, and what the customer wants instead."""
    order, items = facts.number, pick_items(flow, facts.items, t("exchange.which"))
    what = listed(items) if items else t("exchange.goods")
    states_wish = partial(mentions.names_variant, own=items, order=order)
    summary = t("exchange.confirm", items=what, order=order)
    _complete_wish(flow, states_wish, summary, t("exchange.ask", items=what))
    rule, how_to_return = flow.call(exchange_terms, order=order, items=items)
    ask_admins(
        flow,
        kinds.EXCHANGE,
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


def _complete_wish(
    flow: Flow, states_wish: Callable[[str], bool], summary: Text, question: Text
) -> None:
    """Return once the customer has answered with their wish, or has confirmed what they wrote.

    An answer such as "hold on, let me check" must not send the card.
    """
    buttons = {SEND: t("change.send"), ADD: t("change.add")}
    if states_wish(flow.said.text) and flow.choose(summary, buttons, yes=SEND, no=ADD) == SEND:
        return
    answer = ADD
    while answer != SEND:
        if answer == ADD:
            answer = flow.collect(question, {SEND: t("change.said")})[0]
        elif states_wish(answer):
            return
        else:
            answer = flow.collect(t("change.unsure"), buttons, yes=SEND, no=ADD)[0]
