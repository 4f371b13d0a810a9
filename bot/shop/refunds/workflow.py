"""The /refund workflow. After the quote, the customer only has to tap "Request refund"."""

from collections import Counter

from bot.api import Flow, Text, workflow
from bot.locales import clipped, joined
from bot.shop.money import money
from bot.shop.orders import lookup
from bot.shop.orders.identify import HUMAN, call_person, identify, person_button
from bot.shop.questions import takes_discount
from bot.shop.refunds.card import MAX_REASON
from bot.shop.refunds.quotes import Quote, listed
from bot.shop.refunds.request import MAX_PHOTOS, RefundDetails, quote_refund, request_refund
from bot.shop.texts import t

MAX_ITEM_BUTTONS = 40
DONE = "/done"


@workflow(command=t.lazy("menu.refund"), available=lookup.exist, steps=150)
def refund(flow: Flow) -> Text | None:
    order = identify(flow)
    if order and takes_discount(flow, order, instead=t("question.return")):
        return None
    return return_order(flow, order) if order else None


def return_order(flow: Flow, order: str) -> Text | None:
    """Quote and request the return of an order that the customer has proved theirs."""
    extras, agreed = RefundDetails(), None
    while True:
        quote = flow.call(quote_refund, order=order, extras=extras)
        if quote.amount == agreed:
            flow.call(request_refund, order=order, amount=quote.amount, extras=extras)
            return None
        if quote.under_way and not (quote.amount or extras.items):
            return quote.under_way
        moved = t("refund.moved") if agreed else None
        text = joined([quote.under_way, moved, _offer(order, quote, extras)], "\n\n")
        choice = flow.choose(text, _buttons(quote, extras), yes="request" if quote.amount else None)
        agreed = quote.amount if choice == "request" else None
        if choice == HUMAN:
            flow.call(call_person)
            return None
        if choice == "items":
            extras.items = _pick_items(flow, quote.returnable)
        elif choice in ("reason", "claim"):
            extras.claim |= choice == "claim"
            _add_notes(flow, t(f"refund.ask_{choice}"), extras)


def _offer(order: str, quote: Quote, extras: RefundDetails) -> Text:
    kind = "nothing" if not quote.amount else "claim" if extras.claim else "quote"
    amount = money(quote.amount, quote.currency)
    return joined(
        [
            t(f"refund.{kind}", order=order, amount=amount, why=quote.why),
            t("card.returned", items=listed(quote.items)) if quote.items else None,
            t("refund.with_notes") if extras.reason or extras.photos else None,
        ]
    )


def _buttons(quote: Quote, extras: RefundDetails) -> dict[str, Text]:
    splits = 0 < len(quote.returnable) <= MAX_ITEM_BUTTONS
    offered = {
        "request": quote.amount > 0,
        "items": splits and (quote.amount > 0 or bool(extras.items)),
        "reason": quote.amount > 0,
        "claim": quote.claimable and not extras.claim,
    }
    buttons: dict[str, Text] = {key: t(f"button.{key}") for key in offered if offered[key]}
    return buttons if quote.amount and not quote.contested else buttons | person_button()


def _pick_items(flow: Flow, returnable: dict[str, int]) -> dict[str, int]:
    """Ask which items are returned and, where the order has several of an item, how many."""
    picked: Counter[str] = Counter()
    while names := [name for name in returnable if name not in picked]:
        buttons: dict[str, Text] = {str(n): clipped(name, 50) for n, name in enumerate(names)}
        question = (
            t("refund.more_items", items=listed(picked)) if picked else t("refund.which_items")
        )
        choice = flow.choose(
            question, buttons | {DONE: t("button.done" if picked else "button.all")}
        )
        if choice == DONE:
            break
        name = names[int(choice)]
        picked[name] = _how_many(flow, name, returnable[name])
    return dict(picked)


def _how_many(flow: Flow, name: str, most: int) -> int:
    count = 1 if most == 1 else 0
    buttons = {str(n): str(n) for n in range(1, min(most, 5) + 1)}
    while not 0 < count <= most:
        count = int(
            flow.ask(t("refund.how_many", items=listed({name: most})), r"^ *\d{1,6} *$", buttons)
        )
    return count


def _add_notes(flow: Flow, question: Text, extras: RefundDetails) -> None:
    while True:
        answer, photo = flow.collect(question, {DONE: t("button.done")}, no=DONE)
        if answer == DONE:
            return
        reason = f"{extras.reason} {answer}".strip()
        photos = [*extras.photos, photo] if photo else extras.photos
        if len(reason) > MAX_REASON or len(photos) > MAX_PHOTOS:
            question = t("refund.too_much", characters=MAX_REASON, photos=MAX_PHOTOS)
        else:
            extras.reason, extras.photos, question = reason, photos, t("refund.noted")
