"""What the shop adds to the bot."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path

from bot.errors import OperatorError
from bot.outages import Dependency, OutageMonitor
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.registry import ToolRegistry
from bot.shop import costs, desk, discounts, email_tool, integrations, questions, staff_limit
from bot.shop.cases import changes, conditions, status, workflows
from bot.shop.cases import request as case_request
from bot.shop.gateways.gateway import TITLES
from bot.shop.gateways.shopify import policies
from bot.shop.mail.sender import EmailSender
from bot.shop.orders import (
    clues,
    identify,
    lookup,
    other_proofs,
    overview,
    ownership,
    subjects,
    tracking,
    upload,
)
from bot.shop.products import answers
from bot.shop.refunds import command as refunds_command
from bot.shop.refunds import (
    country,
    follow_up,
    policy_file,
    recheck,
    reconcile,
    request,
    workflow,
)
from bot.shop.reports import command as report_command
from bot.shop.setup import faq, practice, present
from bot.shop.setup import workflow as setup
from bot.shop.texts import t

log = logging.getLogger(__name__)

MODULES = (
    workflow,
    desk,
    questions,
    answers,
    discounts,
    costs,
    staff_limit,
    request,
    workflows,
    case_request,
    conditions,
    changes,
    status,
    follow_up,
    recheck,
    reconcile,
    refunds_command,
    report_command,
    country,
    policy_file,
    setup,
    present,
    faq,
    practice,
    identify,
    clues,
    subjects,
    overview,
    other_proofs,
    ownership,
    tracking,
    upload,
    email_tool,
)
"""The tools and workflows in these modules are loaded as a plugin's are."""


def prepare(registry: ToolRegistry, home: Path, outages: OutageMonitor) -> None:
    """Load and check the owner's settings at start-up.

    With a live shop set up, the shop's workflows are available even if no order is stored.
    """
    started = integrations.start(home, outages)
    outages.optional.update(TITLES.values())
    for gateway in started.gateways:
        outages.watch(TITLES[gateway.name], t(f"gateway_outage.{gateway.name}"))
    if started.mailer is None:
        outages.optional.add(Dependency.EMAIL)
    if started.gateways.shop:
        for each in registry.builtin_workflows():
            if each.available is lookup.exist:
                registry.put(replace(each, available=None))
    try:
        policy_file.load(home)
    except OperatorError as error:
        log.error("%s No refund is quoted until it is fixed.", error)


async def serve(environment: ToolEnvironment) -> None:
    """Send the emails, copy Shopify's policies, and keep trying each payment service that fails."""
    db, started = environment.db, integrations.of(environment)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(EmailSender(db, started.mailer).serve())
        tasks.create_task(country.ask_once(environment))
        if shopify := started.gateways.shopify:
            tasks.create_task(policies.keep_copied(shopify.api, environment.home))
        for gateway in started.gateways:
            tasks.create_task(db.outages.probe(TITLES[gateway.name], gateway.probe))
