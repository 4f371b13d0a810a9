"""The questions that find a customer's order and verify that it is theirs."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from bot.api import Context, Flow, Text, hand_over, tool
from bot.runtime.actions import MAX_BUTTONS
from bot.runtime.policies.ways_out import PERSON
from bot.shop.orders import codes, extract
from bot.shop.orders.clues import Clues, earlier_clues
from bot.shop.orders.other_proofs import (
    ask_for_phone,
    check_address_code,
    other_proofs,
    prove_phone,
    send_address_code,
)
from bot.shop.orders.ownership import (
    Proof,
    check_code,
    is_my_order,
    my_orders,
    prove_order,
    unlock_order,
)
from bot.shop.orders.subjects import unrelated_messages
from bot.shop.refunds.status_text import recent_refunds
from bot.shop.texts import t

HUMAN = PERSON
"""The key of the "Talk to a person" button. No accepted answer or order number can equal it."""
LACKING, BY_CODE, BY_PHONE, AGAIN = "/lacking", "/code", "/phone", "/again"


class _WantsPerson(Exception):
    pass


@tool(repeatable=True)
async def call_person(ctx: Context) -> None:
    """Hand the chat to the shop's staff."""
    async with ctx.read() as tx:
        note = await recent_refunds(tx, ctx.user.id)
    await hand_over(ctx, note)


def person_button() -> dict[str, Text]:
    return {HUMAN: t("button.human")}


def identify(flow: Flow, given: Clues | None = None) -> str | None:
    """Return the number of the customer's verified order, or None after a hand-off to a person."""
    try:
        number = _find(flow, (given or Clues()).or_else(clues_in(flow)))
    except _WantsPerson:
        flow.call(call_person)
        return None
    if flow.said.before or flow.said.files:
        flow.call(unrelated_messages, order=number)  # They leave `flow.said`, and so the card.
    return number


def clues_in(flow: Flow) -> Clues:
    """Return the order number and the email that the customer has given, now or a moment ago."""
    clues = Clues.of(flow.goal).or_else(Clues.of(flow.said.opening))
    if flow.said.follows and not (clues.number and clues.email):
        earlier = flow.call(earlier_clues)
        is_other = extract.means_other_order(flow.goal)
        clues = clues.or_else(Clues(None, earlier.email) if is_other else earlier)
    return clues


def _find(flow: Flow, clues: Clues) -> str:
    slip: Text | None = None
    is_email_assumed = extract.email_address(flow.goal) is None  # It was given for another wish.
    while not (clues.number and flow.call(is_my_order, order=clues.number)):
        if clues.number is None:
            named = [*dict.fromkeys(extract.order_numbers(flow.goal))][:MAX_BUTTONS]
            theirs = {each: each for each in named} if named[1:] else flow.call(my_orders)
            key = "whose.first" if named[1:] else "whose.pick" if theirs else "whose.which"
            question = slip or t(key)
            may_lack = not theirs or (len(theirs) == 1 and extract.means_other_order(flow.goal))
            buttons = {**theirs, **_lacking_button()} if may_lack else theirs
            answer = _ask(flow, question, extract.order_answer(), buttons)
            if answer in theirs:
                clues, slip = Clues(answer, clues.email), None
                continue
        elif clues.email is None or slip:
            question = slip or t("whose.email", order=clues.number)
            answer = _ask(flow, question, extract.email_answer(), _lacking_button())
        elif (proof := _prove(flow, clues.number, clues.email)) == "proved":
            break
        elif proof == "out_of_sight":
            answer = _ask(flow, t("whose.out_of_sight", order=clues.number), extract.order_answer())
        elif is_email_assumed:
            clues, is_email_assumed = Clues(clues.number), False
            continue
        else:
            answer = _offer_other_proofs(flow, t("whose.not_found"), by_code=True)
        clues, slip = _take(flow, answer, clues)
        is_email_assumed &= extract.email_address(answer) is None
    return clues.number


def _take(flow: Flow, answer: str, clues: Clues) -> tuple[Clues, Text | None]:
    """Return what is known after an answer, and what to say if the answer was of no use."""
    if (given := Clues.of(answer)) != Clues():
        return given.or_else(clues), None
    if answer == LACKING or extract.says_lacking(answer):
        question = t("whose.no_email" if clues.number else "whose.no_number")
        return _take(flow, _offer_other_proofs(flow, question, by_code=not clues.number), clues)
    if answer == BY_CODE:
        _prove_address(flow, clues.email or _ask_address(flow))
        return _only_order(flow, clues), None
    if answer == BY_PHONE:
        if details := _ask_for_contact(flow):
            return _take(flow, details, clues)
        if flow.call(prove_phone, order=clues.number):
            return _only_order(flow, clues), None
        answer = _ask(flow, t("whose.no_phone"), extract.order_answer())
        if (given := Clues.of(answer)).number and not given.email:
            return _take(flow, BY_PHONE, given.or_else(clues))
        return _take(flow, answer, clues)
    return clues, t("whose.mistyped" if clues.number else "whose.just_one")


def _lacking_button() -> dict[str, Text]:
    return {LACKING: t("button.lacking")}


def _only_order(flow: Flow, clues: Clues) -> Clues:
    """Return the order that a new proof settles on. With several, the customer still picks."""
    if clues.number and flow.call(is_my_order, order=clues.number):
        return clues
    theirs = flow.call(my_orders)
    return Clues(next(iter(theirs)) if len(theirs) == 1 and not clues.number else None, clues.email)


def _offer_other_proofs(flow: Flow, question: Text, *, by_code: bool) -> str:
    """Offer the other ways that this shop has. They do not depend on what the customer typed."""
    possible = flow.call(other_proofs)
    ways = {BY_CODE: by_code and possible.by_code, BY_PHONE: possible.by_phone}
    labels = {BY_CODE: t("button.by_code"), BY_PHONE: t("button.by_phone")}
    buttons: dict[str, Text] = {key: labels[key] for key in ways if ways[key]}
    return _ask(flow, question, extract.email_answer(), buttons | person_button())


def _prove(flow: Flow, number: str, email: str) -> Proof:
    """Verify the email, and then the code if one is sent."""
    while True:
        proof = flow.call(prove_order, order=number, email=email)
        if proof == "order_locked":
            flow.call(unlock_order, order=number, email=email)
        elif proof in ("code_sent", "code_delayed"):
            key = "whose.code" if proof == "code_sent" else "whose.mail_down"
            check = partial(flow.call, check_code, order=number)
            if _ask_code(flow, t(key, minutes=codes.MINUTES), check):
                return "proved"
        else:
            return "proved" if _is_proved(flow, proof) else proof


def _prove_address(flow: Flow, email: str) -> None:
    check = partial(flow.call, check_address_code, email=email)
    while True:
        _is_proved(flow, flow.call(send_address_code, email=email))
        if _ask_code(flow, t("whose.address_code", minutes=codes.MINUTES), check):
            return


def _ask_address(flow: Flow) -> str:
    question = t("whose.address")
    while not (email := extract.email_address(_ask(flow, question, extract.email_answer()))):
        question = t("whose.mistyped")
    return email


def _ask_code(flow: Flow, question: Text, check: Callable[..., Proof]) -> bool:
    """Ask until the code is right, and return True. Return False if a new code is wanted."""
    buttons = {AGAIN: t("button.code")} | person_button()
    while (answer := _ask(flow, question, extract.CODE_ANSWER, buttons)) != AGAIN:
        if _is_proved(flow, check(code=re.sub(r"\D", "", answer))):
            return True
        question = t("whose.wrong_code")
    return False


def _is_proved(flow: Flow, proof: Proof) -> bool:
    """Return whether the proof holds. If no further try can help, only a person is offered."""
    if proof in ("locked", "code_refused"):
        flow.choose(t(f"whose.{proof}"), person_button(), yes=HUMAN)
        raise _WantsPerson
    return proof == "proved"


def _ask_for_contact(flow: Flow) -> str | None:
    """Ask until the customer shares their contact, or return any details that they type."""
    while not any(file.kind == "contact" for file in flow.said.files):
        flow.call(ask_for_phone)
        answer, _ = flow.collect(t("whose.phone_or_person"), person_button())
        if answer == HUMAN:
            raise _WantsPerson
        if Clues.of(answer) != Clues():
            return answer
    return None


def _ask(
    flow: Flow, question: Text, expects: str, buttons: Mapping[str, Text] | None = None
) -> str:
    answer = flow.ask(question, expects, person_button() if buttons is None else buttons)
    if answer == HUMAN:
        raise _WantsPerson
    return answer
