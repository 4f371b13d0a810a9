"""What /setup shows of the shop's present settings."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from bot.api import Context, Text, tool
from bot.business.week import ALWAYS
from bot.chat import conversations
from bot.chat.context import Services
from bot.locales import joined
from bot.runtime.agents.schema import AgentError
from bot.runtime.tools.definition import require_admin
from bot.shop import integrations
from bot.shop.refunds import country, policy_file
from bot.shop.setup import practice
from bot.shop.tables import Notice, Order
from bot.shop.texts import t
from bot.store.tables import Disclosure, Run

DESK = "shop"
"""The id of the shipped agent that customers write to."""
NOTICE = "setup"


@dataclass(frozen=True)
class Present:
    at: datetime
    name: str
    country: str | None
    time_zone: str | None
    tiers: Text
    postage: str
    address: str
    hours: Text | None
    orders: int
    has_live_shop: bool
    faq_folder: str | None
    faq_entries: int
    at_desk: bool
    """If true, the admin's own chat is with the desk, and not with a persona."""
    link: str
    is_open_to_all: bool

    def summary(self) -> Text:
        """Say what is still missing, and how customers reach the desk."""
        missing = {
            "country": not self.country,
            "address": not self.address,
            "orders": not (self.orders or self.has_live_shop),
            "faq": not self.faq_entries,
        }
        lines = [t(f"setup.no_{name}") for name in missing if missing[name]]
        link = t("setup.link", link=self.link) if self.link else None
        reach = link if self.is_open_to_all else t("setup.by_invitation")
        return joined([t("setup.done"), joined(lines) if lines else None, reach], "\n\n")


@tool(repeatable=True)
async def begin_setup(ctx: Context) -> None:
    """Record that the set-up has been offered, so that the bot does not ask again by itself."""
    require_admin(ctx)
    async with ctx.write() as tx:
        for name in NOTICE, country.NOTICE:
            await tx.merge(Notice(name=name))
        # Otherwise the notice that the desk is automatic would interrupt the admin's questions.
        (await tx.get_one(Run, ctx.run_id)).chat.disclosure = Disclosure.MADE


@tool(read_only=True, timeout=120)
async def read_setup(ctx: Context) -> Present:
    """Show an admin the shop's settings."""
    require_admin(ctx)
    policy, services = policy_file.current(ctx), ctx.service(Services)
    try:
        folder = services.agents.load(DESK).documents
    except AgentError:
        folder = None
    async with ctx.read() as tx:
        orders = await tx.scalar(select(func.count(Order.id)).where(~practice.IS_TEST))
        conversation = await conversations.in_use(tx, (await tx.get_one(Run, ctx.run_id)).chat)
        entries = await services.faq.entries(tx, folder) if folder else []
    return Present(
        at=ctx.now(),
        name=policy.name,
        country=policy.country,
        time_zone=policy.time_zone.key if policy.time_zone else None,
        tiers=policy.describe_tiers(),
        postage=policy.return_postage,
        address=policy.return_address,
        hours=None if policy.hours == ALWAYS else policy.hours.written(),
        orders=orders or 0,
        has_live_shop=integrations.of(ctx).gateways.shop is not None,
        faq_folder=folder,
        faq_entries=len(entries),
        at_desk=(conversation.agent if conversation else services.agents.default_id()) == DESK,
        link=services.mailbox.link,
        is_open_to_all=services.open_access,
    )
