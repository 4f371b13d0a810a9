"""Proofs for a customer who lacks the order's number or email: an emailed code, or their phone."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from bot.api import Context, Refused, tool
from bot.chat.context import Services
from bot.runtime.dialogue.said import Said
from bot.shop import integrations
from bot.shop.orders import codes, lookup, tries
from bot.shop.orders.ownership import Proof, record_proof, redeem_code
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import SHARE_CONTACT, Button
from bot.store.tables import Run

MIN_NATIONAL_DIGITS = 8
MAX_COUNTRY_DIGITS = 3


@dataclass(frozen=True)
class OtherProofs:
    by_code: bool
    by_phone: bool


@tool(read_only=True)
async def other_proofs(ctx: Context) -> OtherProofs:
    """Return the ways in which this shop can prove an order without its number or its email."""
    services = integrations.of(ctx)
    async with ctx.read() as tx:
        has_phones = await tx.scalar(select(Order.id).where(Order.phone != "").limit(1))
        run = await tx.get_one(Run, ctx.run_id)
    knows_phone = ctx.service(Services).mailbox.capabilities(run.chat.channel).knows_phone
    by_phone = knows_phone and bool(services.gateways.shop or has_phones)
    return OtherProofs(services.mailer is not None, by_phone)


@tool(repeatable=True, timeout=180)
async def send_address_code(ctx: Context, email: str) -> Proof:
    """Email a code to an address that has orders. The result is the same if it has none."""
    email, target = email.strip().lower(), codes.digest(email)
    async with ctx.write() as tx:
        if await tries.person_is_locked(tx, ctx):
            return "locked"
    if not await lookup.refresh_all_of(ctx, [email]):
        raise Refused(t("whose.shop_down"))
    async with ctx.write() as tx:
        is_locked = await tries.person_is_locked(tx, ctx)
        if is_locked or await tries.order_is_locked(tx, ctx, target, None):
            return "locked"
        attempt = await tries.record_attempt(tx, ctx, target)
        if await _orders_of(tx, email):
            await codes.send(tx, ctx, attempt, email)
    return "code_sent"


@tool(repeatable=True)
async def check_address_code(ctx: Context, email: str, code: str) -> Proof:
    """Check the code that was emailed to an address."""
    async with ctx.write() as tx:
        return await redeem_code(tx, ctx, codes.digest(email), code, await _orders_of(tx, email))


@tool(repeatable=True)
async def ask_for_phone(ctx: Context) -> None:
    """Show the customer the button that shares their account's phone number."""
    async with ctx.write() as tx:
        run = await tx.get_one(Run, ctx.run_id)
        share = Button(t("button.share_phone"), [SHARE_CONTACT])
        outbox.send(tx, run.chat, t("whose.phone"), [[share]], data_subject=ctx.user.id)


@tool(repeatable=True, timeout=180)
async def prove_phone(ctx: Context, order: str | None = None) -> bool:
    """Prove the orders that have the phone number of the customer's own account, if any do.

    The number is no argument, so that only the channel can vouch for it.
    """
    if order and await lookup.read(ctx, order, parcels=False) == "shop_down":
        raise Refused(t("whose.shop_down"))
    async with ctx.write() as tx:
        files = Said.so_far(await tx.get_one(Run, ctx.run_id)).files
        phones = [file.ref for file in files if file.kind == "contact"]
        theirs = [*await tx.scalars(select(Order).where(Order.phone.in_(phones)))]
        named = await lookup.find(tx, order) if order else None
        if named and any(_is_national_form(named.phone or "", each) for each in phones):
            theirs.append(named)
        for each in theirs:
            await record_proof(tx, ctx, each, "phone")
    return bool(theirs)


def _is_national_form(written: str, international: str) -> bool:
    """Return whether a number without a country may be this one.

    Another country could have the same digits, so such a number proves only an order that the
    customer has named.
    """
    digits = written.lstrip("0")
    country_digits = len(international.removeprefix("+")) - len(digits)
    is_whole = len(digits) >= MIN_NATIONAL_DIGITS and country_digits <= MAX_COUNTRY_DIGITS
    return digits.isdigit() and is_whole and international.endswith(digits)


async def _orders_of(tx: Tx, email: str) -> Sequence[Order]:
    theirs = select(Order).where(Order.email == email.strip().lower(), Order.email != "")
    return (await tx.scalars(theirs)).all()
