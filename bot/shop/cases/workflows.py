"""The workflows for a claim, an exchange, a cancellation, a change and a request's status."""

from bot.api import Flow, Text, workflow
from bot.shop.cases import kinds
from bot.shop.cases.cancel import cancel_order
from bot.shop.cases.changes import change, exchange_items
from bot.shop.cases.claim import claim_order
from bot.shop.cases.conditions import OrderFacts, find_order
from bot.shop.cases.mentions import named
from bot.shop.cases.request import ask_admins
from bot.shop.cases.status import my_refunds, refunds_of_order
from bot.shop.discounts import takes_discount
from bot.shop.orders import extract, lookup
from bot.shop.orders.identify import HUMAN, call_person, identify, person_button
from bot.shop.orders.ownership import my_orders
from bot.shop.parcels import Progress
from bot.shop.refunds.workflow import return_order
from bot.shop.texts import t


@workflow(available=lookup.exist, steps=200)
def order_claim(flow: Flow) -> Text | None:
    if (facts := find_order(flow)) is None:
        return None
    if _is_still_in_shop(flow, facts, t("cancel.button")):
        return cancel_order(flow, facts)
    if takes_discount(flow, facts.number, instead=t("question.claim")):
        return None
    return claim_order(flow, facts)


@workflow(available=lookup.exist, steps=200)
def order_exchange(flow: Flow) -> Text | None:
    if (facts := find_order(flow)) is None:
        return None
    if _is_still_in_shop(flow, facts, t("exchange.button_change")):
        change(flow, facts.number, "item")
    elif not facts.closed:
        exchange_items(flow, facts)
    return facts.closed


@workflow(available=lookup.exist, steps=200)
def order_cancel(flow: Flow) -> Text | None:
    if (facts := find_order(flow)) is None:
        return None
    if facts.closed or facts.progress == Progress.UNSHIPPED:
        return cancel_order(flow, facts)
    if t.has_word(flow.goal, "withdraw"):
        return return_order(flow, facts.number)
    if facts.held_back and set(named(flow.said.text, facts.items)) <= facts.held_back.keys():
        return cancel_order(flow, facts)
    return _offer_return(flow, facts, t("cancel.too_late"))


@workflow(available=lookup.exist, steps=200)
def order_change(flow: Flow) -> Text | None:
    if (facts := find_order(flow)) is None:
        return None
    if facts.closed:
        return facts.closed
    if facts.progress != Progress.UNSHIPPED:
        return _offer_return(flow, facts, t("change.too_late"), or_exchange=True)
    change(flow, facts.number)
    return None


@workflow(command=t.lazy("menu.refund_status"), available=lookup.exist, steps=60)
def refund_status(flow: Flow) -> Text | None:
    if not extract.order_number(flow.goal):
        if status := flow.call(my_refunds, orders=[*flow.call(my_orders)]):
            return status
        flow.say(t("status.none"))
    if (order := identify(flow)) is None:
        return None
    if status := flow.call(refunds_of_order, order=order):
        return status
    flow.choose(t("status.nothing", order=order), {"ask": t("status.button_ask")}, yes="ask")
    title, approve = t("status.search_title", order=order), t("status.search_approve")
    approved = t("status.search_approved", order=order)
    ask_admins(flow, kinds.REFUND_SEARCH, title, order=order, approve=approve, approved=approved)
    return None


def _is_still_in_shop(flow: Flow, facts: OrderFacts, instead: Text) -> bool:
    """Ask about an order that seems unshipped, because an import may be older than the delivery."""
    if facts.closed or facts.progress != Progress.UNSHIPPED:
        return False
    buttons = {"arrived": t("case.button_arrived"), "waiting": instead}
    question = t("case.not_shipped", order=facts.number)
    return flow.choose(question, buttons, yes="arrived", no="waiting") == "waiting"


def _offer_return(
    flow: Flow, facts: OrderFacts, why: Text, *, or_exchange: bool = False
) -> Text | None:
    buttons: dict[str, Text] = {"return": t("case.button_return")}
    buttons |= {"exchange": t("exchange.button")} if or_exchange else {}
    text = t(f"case.left_{facts.progress}", order=facts.number, why=why)
    choice = flow.choose(text, buttons | person_button(), yes="return")
    if choice == "return":
        return return_order(flow, facts.number)
    if choice == HUMAN:
        flow.call(call_person)
    else:
        exchange_items(flow, facts)
    return None
