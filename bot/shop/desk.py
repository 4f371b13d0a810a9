"""The shop's short workflows. The refund itself is in `refunds/workflow.py`."""

from bot.api import Flow, Text, workflow
from bot.shop.orders.identify import call_person
from bot.shop.refunds.policy_file import refund_policy
from bot.shop.texts import t


@workflow(private=False)
def policy(flow: Flow) -> Text:
    return flow.call(refund_policy)


@workflow(command=t.lazy("menu.human"))
def human(flow: Flow) -> None:
    flow.call(call_person)
