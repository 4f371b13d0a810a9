"""The shop's short workflows. The refund itself is in `refunds/workflow.py`."""

from bot.api import Flow, Text, workflow
from bot.shop.orders import lookup
from bot.shop.orders.identify import call_person
from bot.shop.refunds.status_text import my_refunds, refund_policy
from bot.shop.texts import t


@workflow(command=t.lazy("menu.refund_status"), available=lookup.exist)
def refund_status(flow: Flow) -> Text:
    return flow.call(my_refunds)


@workflow(private=False)
def policy(flow: Flow) -> Text:
    return flow.call(refund_policy)


@workflow(command=t.lazy("menu.human"))
def human(flow: Flow) -> None:
    flow.call(call_person)
