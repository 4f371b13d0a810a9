"""The shop's short workflows. The refund itself is in `refunds/workflow.py`."""

from bot.api import Flow, Text, workflow
from bot.shop.orders import lookup
from bot.shop.orders.identify import call_person, identify
from bot.shop.refunds.status_text import my_refunds, refund_policy, track_order
from bot.shop.texts import t


@workflow(command=t.lazy("menu.refund_status"), available=lookup.exist)
def refund_status(flow: Flow) -> Text:
    return flow.call(my_refunds)


@workflow(available=lookup.exist, steps=60)
def order_status(flow: Flow) -> Text | None:
    order = identify(flow)
    return flow.call(track_order, order=order) if order else None


@workflow(private=False)
def policy(flow: Flow) -> Text:
    return flow.call(refund_policy)


@workflow(command=t.lazy("menu.human"))
def human(flow: Flow) -> None:
    flow.call(call_person)
