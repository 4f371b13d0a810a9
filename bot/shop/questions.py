"""The workflows for what the FAQ has not answered: invoices, discounts, products and accounts.

Each gathers what an admin will need, and ends in one card. A live shop's products are shown first.
"""

import re

from bot.api import Flow, Text, quoted, workflow
from bot.locales import joined
from bot.runtime.dialogue import phrases
from bot.shop.cases import kinds
from bot.shop.cases.request import ask_admins
from bot.shop.discounts import DROP, SEND, ask_for_discount, asks_for_part
from bot.shop.orders import extract
from bot.shop.orders.clues import Clues
from bot.shop.orders.identify import clues_in, identify
from bot.shop.products.answers import find_products
from bot.shop.texts import t

_TAX_NUMBER = re.compile(r"\d{8}|\b\d{3} \d{4} \d\d\b|\b[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]\b")


@workflow(steps=80)
def invoice_or_payment(flow: Flow) -> None:
    wants_invoice = t.has_word(flow.said.text, "invoice")
    order = None
    if (wants_invoice or clues_in(flow).number) and (order := identify(flow)) is None:
        return
    if not (order and wants_invoice):
        answer, _ = flow.collect(t("question.ask_payment"), {SEND: t("question.as_it_is")}, no=SEND)
        named = None if order else Clues.of(answer)
        if named and named.number and (order := identify(flow, named)) is None:
            return
        _pass_on(flow, kinds.PAYMENT, order)
        return
    if not _TAX_NUMBER.search(flow.said.text.replace(order, "")):
        question = t("question.ask_invoice", order=order)
        flow.collect(question, {SEND: t("question.as_ordered")}, no=SEND)
    title, approved = t("question.title_invoice", order=order), t("question.invoiced", order=order)
    approve = t("question.approve_invoice")
    ask_admins(flow, kinds.INVOICE, title, order=order, approve=approve, approved=approved)


@workflow(steps=80)
def discount_question(flow: Flow) -> Text | None:
    if not (extract.order_number(flow.goal) or asks_for_part(flow.goal)):
        return _offer_to_ask(flow, "discount")
    if (order := identify(flow)) and not ask_for_discount(flow, order, instead=t("question.drop")):
        return t("question.dropped")
    return None


@workflow()
def product_question(flow: Flow) -> Text | None:
    found = flow.call(find_products, question=flow.goal, earlier=[*flow.said.before])
    if found.is_live and not (found.text or phrases.has_prose(flow.goal) or flow.said.files):
        question, _ = flow.collect(t("product.which"), {})
        found = flow.call(find_products, question=question, earlier=[])
    if found.text is None:
        return _offer_to_ask(flow, "product")
    flow.choose(found.text, {SEND: t("question.send")})
    _pass_on(flow, "product")
    return None


@workflow()
def account_question(flow: Flow) -> None:
    email = clues_in(flow).email
    if email is None or not phrases.has_prose(flow.said.text):
        question = t("question.ask_more" if email else "question.ask_account")
        answer, _ = flow.collect(question, {SEND: t("question.as_it_is")}, no=SEND)
        email = extract.email_address(answer) or email
    address = t("question.account_of", email=quoted(email)) if email else None
    _pass_on(flow, "account", details=joined([address, t("question.unproved")]))


def _offer_to_ask(flow: Flow, kind: str) -> Text | None:
    """Pass a question on once the customer agrees, or ask for it if they only named a topic."""
    if phrases.has_prose(flow.goal) or flow.said.files or flow.said.after:
        buttons = {SEND: t("question.send"), DROP: t("question.drop")}
        if flow.choose(t(f"question.offer_{kind}"), buttons, yes=SEND, no=DROP) == DROP:
            return t("question.dropped")
    else:
        flow.collect(t(f"question.ask_{kind}"), {})
    _pass_on(flow, kind)
    return None


def _pass_on(flow: Flow, kind: str, order: str | None = None, details: Text | None = None) -> None:
    title, approve = t(f"question.title_{kind}"), t("question.approve")
    approved = t("question.answered")
    ask_admins(
        flow,
        kind,
        title,
        order=order,
        details=details,
        approve=approve,
        approved=approved,
        needs_answer=True,
    )
