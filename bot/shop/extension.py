"""This module lists the shop's tools and workflows, which load as a plugin's do."""

import logging
from dataclasses import replace
from pathlib import Path

from bot.api import Flow, Text, workflow
from bot.errors import OperatorError
from bot.runtime.tools.registry import ToolRegistry
from bot.shop import integrations
from bot.shop.email_tool import send_email
from bot.shop.orders import lookup
from bot.shop.orders.identify import call_person, identify
from bot.shop.orders.ownership import check_code, is_my_order, my_orders, prove_order, unlock_order
from bot.shop.orders.upload import import_orders, preview_orders, upload_orders
from bot.shop.refunds import policy_file
from bot.shop.refunds.follow_up import ask_admins, await_gateway, refund_stage, settle_refund
from bot.shop.refunds.reconcile import compare_refunds, match_refund
from bot.shop.refunds.reports import read_books, refunds, send_books
from bot.shop.refunds.request import quote_refund, request_refund
from bot.shop.refunds.status_text import my_refunds, refund_policy, track_order
from bot.shop.refunds.workflow import refund
from bot.shop.texts import t

__all__ = [
    "ask_admins",
    "await_gateway",
    "call_person",
    "check_code",
    "compare_refunds",
    "human",
    "import_orders",
    "is_my_order",
    "match_refund",
    "my_orders",
    "my_refunds",
    "order_status",
    "policy",
    "prepare",
    "preview_orders",
    "prove_order",
    "quote_refund",
    "read_books",
    "refund",
    "refund_policy",
    "refund_stage",
    "refund_status",
    "refunds",
    "request_refund",
    "send_books",
    "send_email",
    "settle_refund",
    "track_order",
    "unlock_order",
    "upload_orders",
]

log = logging.getLogger(__name__)


@workflow(command=t("menu.refund_status"), available=lookup.exist)
def refund_status(flow: Flow) -> Text:
    return flow.call(my_refunds)


@workflow(available=lookup.exist, steps=60)
def order_status(flow: Flow) -> Text | None:
    order = identify(flow)
    return flow.call(track_order, order=order) if order else None


@workflow(private=False)
def policy(flow: Flow) -> Text:
    return flow.call(refund_policy)


@workflow(command=t("menu.human"))
def human(flow: Flow) -> None:
    flow.call(call_person)


def prepare(registry: ToolRegistry, home: Path) -> None:
    """Load and check the owner's settings at start-up.

    With WooCommerce set up, the shop's workflows are available even if no order is stored.
    """
    if integrations.start(home).gateways.woocommerce:
        for name, each in registry.workflows.items():
            if each.available is lookup.exist:
                registry.workflows[name] = replace(each, available=None)
    try:
        policy_file.load(home)
    except OperatorError as error:
        log.error("%s No refund is quoted until it is fixed.", error)
