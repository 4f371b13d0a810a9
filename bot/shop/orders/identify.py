"""The questions that find a customer's order and verify that it is theirs."""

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
"""The key of the "Talk to a person" button. No accepted answer or order number can equal it."""


@tool(repeatable=True)
async def call_person(ctx: Context) -> None:
    """Hand the chat to the shop's staff."""
    async with ctx.read() as tx:
        note = await recent_refunds(tx, ctx.user.id)
    await hand_over(ctx, note)


def person_button() -> dict[str, Text]:
    return {HUMAN: t("button.human")}


def identify(flow: Flow) -> str | None:
    """Return the number of the customer's verified order, or None after a hand-off to a person."""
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
        answer = flow.ask(
            question or t("whose.email", order=number), extract.email_answer(), buttons
        )
        if answer == HUMAN:
            flow.call(call_person)
            return None
        other = extract.order_number(answer)
        email = extract.email_address(answer) or (email if other else None)
        question, number = None if other else t("whose.mistyped"), other or number
    return number


def _ask_number(flow: Flow) -> str:
    theirs = flow.call(my_orders)
    question = t("whose.pick" if theirs else "whose.which")
    while True:
        answer = flow.ask(question, extract.order_answer(), theirs)
        if number := answer if answer in theirs else extract.order_number(answer):
            return number
        question = t("whose.just_one")


def _prove(flow: Flow, number: str, email: str) -> Proof:
    """Verify the email, and then the code if one is sent.

    The result is also `locked` if the customer taps "Talk to a person".
    """
    proof = flow.call(prove_order, order=number, email=email)
    if proof == "order_locked":
        flow.call(unlock_order, order=number, email=email)
        return _prove(flow, number, email)
    question = t("whose.code" if proof == "code_sent" else "whose.mail_down", minutes=CODE_MINUTES)
    while proof in ("code_sent", "code_delayed"):
        answer = flow.ask(
            question, extract.CODE_ANSWER, {"/again": t("button.code")} | person_button()
        )
        if answer == HUMAN:
            return "locked"
        if answer == "/again":
            return _prove(flow, number, email)
        checked = flow.call(check_code, order=number, code=re.sub(r"\D", "", answer))
        proof, question = proof if checked == "wrong" else checked, t("whose.wrong_code")
    if proof in ("locked", "code_refused"):
        flow.choose(t(f"whose.{proof}"), person_button())
    return proof
