"""The questions that lead to one of the customer's own orders, or else to a person."""

import re

from bot.api import Context, Flow, Text, hand_over, tool
from bot.shop.orders import extract
from bot.shop.orders.ownership import (
    CODE_MINUTES,
    Proof,
    check_code,
    is_my_order,
    my_orders,
    prove_order,
    unlock_order,
)
from bot.shop.refunds.status_text import recent_refunds
from bot.shop.texts import t

HUMAN = "/human"
"""A button's key that no typed answer and no order number can equal."""


@tool(repeatable=True)
async def call_person(ctx: Context) -> None:
    """Hand the chat to the shop's staff."""
    async with ctx.read() as tx:
        note = await recent_refunds(tx, ctx.user.id)
    await hand_over(ctx, note)


def person_button() -> dict[str, Text]:
    return {HUMAN: t("button.human")}


def identify(flow: Flow) -> str | None:
    """The order's number, once it is proved theirs. None if they went to a person instead."""
    number = extract.order_number(flow.goal) or _ask_number(flow)
    email, question = extract.email_address(flow.goal), None
    buttons: dict[str, Text] = {}
    while not flow.call(is_my_order, order=number):
        if email:
            match _prove(flow, number, email):
                case "proved":
                    break
                case "wrong":
                    question, buttons = t("whose.not_found"), person_button()
                case _:
                    flow.call(call_person)
                    return None
        words = flow.ask(question or t("whose.email", order=number), extract.EMAIL_ANSWER, buttons)
        if words == HUMAN:
            flow.call(call_person)
            return None
        other = extract.order_number(words)
        email = extract.email_address(words) or (email if other else None)
        question, number = None if other else t("whose.mistyped"), other or number
    return number


def _ask_number(flow: Flow) -> str:
    theirs = flow.call(my_orders)
    question = t("whose.pick" if theirs else "whose.which")
    while True:
        words = flow.ask(question, extract.ORDER_ANSWER, theirs)
        if number := words if words in theirs else extract.order_number(words):
            return number
        question = t("whose.just_one")


def _prove(flow: Flow, number: str, email: str) -> Proof:
    """`locked` also stands for a tap on the button for a person."""
    proof = flow.call(prove_order, order=number, email=email)
    if proof == "order_locked":
        flow.call(unlock_order, order=number, email=email)
        return _prove(flow, number, email)
    question = t("whose.code", minutes=CODE_MINUTES)
    while proof == "code_sent":
        words = flow.ask(
            question, extract.CODE_ANSWER, {"/again": t("button.code")} | person_button()
        )
        if words == HUMAN:
            return "locked"
        if words == "/again":
            return _prove(flow, number, email)
        checked = flow.call(check_code, order=number, code=re.sub(r"\D", "", words))
        proof, question = proof if checked == "wrong" else checked, t("whose.wrong_code")
    if proof == "locked":
        flow.choose(t("whose.locked"), person_button())
    return proof
