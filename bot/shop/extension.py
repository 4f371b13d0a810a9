"""What the shop adds to the bot."""

import logging
from dataclasses import replace
from pathlib import Path

from bot.errors import OperatorError
from bot.runtime.tools.registry import ToolRegistry
from bot.shop import desk, email_tool, integrations
from bot.shop.orders import identify, lookup, ownership, upload
from bot.shop.refunds import (
    follow_up,
    policy_file,
    reconcile,
    reports,
    request,
    status_text,
    workflow,
)

log = logging.getLogger(__name__)

MODULES = (
    workflow,
    desk,
    request,
    follow_up,
    reconcile,
    reports,
    status_text,
    identify,
    ownership,
    upload,
    email_tool,
)
"""The tools and workflows in these modules are loaded as a plugin's are."""


def prepare(registry: ToolRegistry, home: Path) -> None:
    """Load and check the owner's settings at start-up.

    With WooCommerce set up, the shop's workflows are available even if no order is stored.
    """
    if integrations.start(home).gateways.woocommerce:
        for each in registry.builtin_workflows():
            if each.available is lookup.exist:
                registry.put(replace(each, available=None))
    try:
        policy_file.load(home)
    except OperatorError as error:
        log.error("%s No refund is quoted until it is fixed.", error)
