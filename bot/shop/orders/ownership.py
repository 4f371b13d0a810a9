"""Verifying that an order belongs to the customer.

An order's number and email prove only that order, since any old parcel label shows both. With SMTP
set up, the customer also needs a code sent to the address. That code proves all the orders of the
address.
"""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import ColumnElement, Select, exists, func, select

from bot.api import Card, Context, Refused, Report, Text, Verdict, tool
from bot.clock import now
from bot.locales import joined
from bot.runtime.actions import MAX_BUTTONS
from bot.runtime.approvals import cards
from bot.shop import integrations
from bot.shop.mail import outbox as mail_outbox
from bot.shop.mail.table import Email, Kind, State
from bot.shop.money import money
from bot.shop.orders import codes, lookup, tries
from bot.shop.refunds import ledger, risks, runs
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import CustomerEmail, Order, ProvedOrder, VerificationAttempt
from bot.shop.texts import t
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import Person

_STRENGTH = "email", "phone", "code"

Proof = Literal[
    "proved",
    "code_sent",
    "code_delayed",
    "code_refused",
    "wrong",
    "locked",
    "order_locked",
    "out_of_sight",
]
"""`locked` means too many attempts by this person, and `order_locked` too many on this order.
With `code_delayed`, the code is still being sent. With `code_refused`, it never will be.
With `out_of_sight`, the shop does not show the bot such an order, so no attempt is counted.
"""


async def owned(tx: Tx, ctx: Context, number: str) -> Order | None:
    if (order := await lookup.find(tx, number)) is None:
        return None
    return await tx.scalar(select(Order).filter_by(id=order.id).where(_is_theirs(ctx)))


async def own_order(tx: Tx, ctx: Context, number: str) -> Order:
    """Return the order if the user has proved it theirs, or raise `Refused`.

    Every tool gets its order from this function, so no prompt can make a tool show another's order.
    """
    if order := await owned(tx, ctx, number):
        return order
    raise Refused(t("whose.not_found"))


async def own_balance(tx: Tx, ctx: Context, number: str) -> OrderBalance:
    return await OrderBalance.read(tx, (await own_order(tx, ctx, number)).id)


@tool(repeatable=True, timeout=180)
async def my_orders(ctx: Context) -> dict[str, Text]:
    """Return the latest orders that the customer has proved to be theirs, by number."""
    async with ctx.read() as tx:
        emails = list(await tx.scalars(_verified_emails(ctx)))
    await lookup.refresh_all_of(ctx, emails)
    day = func.coalesce(Order.delivered_on, Order.shipped_on)
    latest = select(Order).where(_is_theirs(ctx)).order_by(day.desc().nulls_first())
    async with ctx.read() as tx:
        return {
            order.id: t("whose.button", order=order.id, total=money(order.total, order.currency))
            for order in await tx.scalars(latest.limit(MAX_BUTTONS))
        }


@tool(repeatable=True, timeout=180)
async def is_my_order(ctx: Context, order: str) -> bool:
    """Return whether the customer has already proved that this order is theirs."""
    async with ctx.read() as tx:
        if not (await tx.scalar(_verified_emails(ctx)) or await owned(tx, ctx, order)):
            return False
    await lookup.refresh(ctx, order, parcels=False)
    async with ctx.read() as tx:
        return await owned(tx, ctx, order) is not None


@tool(repeatable=True, timeout=180)
async def prove_order(ctx: Context, order: str, email: str) -> Proof:
    """Check an order number against its email. No result reveals whether the order exists."""
    async with ctx.write() as tx:
        is_locked = await tries.person_is_locked(tx, ctx)
    reading = None if is_locked else await lookup.read(ctx, order, parcels=False)
    if reading == "shop_down":
        raise Refused(t("whose.shop_down"))
    mailer = integrations.of(ctx).mailer
    async with ctx.write() as tx:
        if reading == "out_of_sight" and await lookup.find(tx, order) is None:
            return "out_of_sight"
        found = await _matching(tx, order, email)
        if found and mailer and await _hurry_unsent_code(tx, ctx, order):
            return "code_delayed"
        if is_locked or await tries.person_is_locked(tx, ctx):
            return "locked"
        locked = await tries.order_is_locked(tx, ctx, order, found)
        if found and not locked and mailer is None:
            await record_proof(tx, ctx, found, "email")
            return "proved"
        # Sending a code counts as an attempt too, so that nobody can flood the buyer's mailbox.
        attempt = await tries.record_attempt(tx, ctx, order)
        if found and locked:
            await tries.keep_date(tx, ctx, found)
        if locked or not (found and mailer):
            return "order_locked" if locked else "wrong"
        await codes.send(tx, ctx, attempt, found.email, found.id)
    sent = await mail_outbox.outcome(ctx, ctx.key)
    if sent is None or sent.state == State.SENT:
        return "code_sent"
    async with ctx.write() as tx:  # The failure is the shop's, so the customer keeps today's date.
        await tries.keep_date(tx, ctx, found)
    return "code_refused" if sent.is_finished else "code_delayed"


async def _hurry_unsent_code(tx: Tx, ctx: Context, order: str) -> bool:
    """If the user's earlier code for this order is still unsent, retry it now and return True."""
    attempts = select(VerificationAttempt.key).filter_by(
        person_id=ctx.user.id, order_id=order.lower()
    )
    unsent = select(Email).filter_by(kind=Kind.CODE, state=State.WAITING)
    if email := await tx.scalar(unsent.where(Email.key.in_(attempts), Email.key != ctx.key)):
        email.due_at = now()
    return email is not None


@tool(repeatable=True)
async def check_code(ctx: Context, order: str, code: str) -> Proof:
    """Check the code that was emailed for an order."""
    async with ctx.write() as tx:
        if await owned(tx, ctx, order):
            return "proved"
        found = await lookup.find(tx, order)
        return await redeem_code(tx, ctx, order, code, [found] if found else [])


async def redeem_code(
    tx: Tx, ctx: Context, target: str, code: str, orders: Sequence[Order]
) -> Proof:
    """Prove one address's orders if the user was sent this code for the target, or count a try."""
    # A code works only for the person who asked for it, so the target's limit does not apply.
    if await tries.person_is_locked(tx, ctx, spare=1):  # The email used one attempt.
        return "locked"
    if not (orders and await codes.use(tx, ctx, target, code, orders[0].email)):
        await tries.record_attempt(tx, ctx, target)
        return "wrong"
    for order in orders:
        await record_proof(tx, ctx, order, "code")
    return "proved"


@tool(needs_approval=True, repeatable=True)
async def unlock_order(ctx: Context, order: str, email: str) -> Report:
    """Ask the admins to let the user into an order that is locked after too many attempts."""
    return Report(None, t("whose.unlocked"))


@unlock_order.on_request
async def _locked_card(ctx: Context, order: str, email: str) -> Card:
    """Write the admins' card, which says whether the email matched. The user is not told."""
    async with ctx.write() as tx:
        matches = await _matching(tx, order, email) is not None
        chat = await people.private_chat(tx, await tx.get_one(Person, ctx.user.id))
        outbox.send(tx, chat, t("whose.order_locked", order=order))
    details = t("whose.try_matches" if matches else "whose.try_is_wrong")
    return Card(t("whose.try_title", order=order), details)


@unlock_order.on_decision
async def _unlock(ctx: Context, verdict: Verdict, order: str, email: str) -> None:
    if verdict == Verdict.APPROVED:
        async with ctx.write() as tx:
            if (found := await _matching(tx, order, email)) is None:
                raise Refused(t("whose.not_confirmed"))
            (await tries.keep_date(tx, ctx, found)).unlocked_at = now()


async def _matching(tx: Tx, number: str, email: str) -> Order | None:
    order = await lookup.find(tx, number)
    return order if order and order.email and order.email == email.strip().lower() else None


async def record_proof(tx: Tx, ctx: Context, order: Order, proof: str) -> None:
    if await tx.get(ProvedOrder, (ctx.user.id, order.id)) is None:
        await _report_second_account(tx, ctx, order)
    await tx.merge(
        ProvedOrder(person_id=ctx.user.id, order_id=order.id, email=order.email or order.phone)
    )
    known = await tx.get(CustomerEmail, (ctx.user.id, order.email))
    if known is None or _STRENGTH.index(proof) > _STRENGTH.index(known.proof):
        await tx.merge(CustomerEmail(person_id=ctx.user.id, email=order.email, proof=proof))


async def _report_second_account(tx: Tx, ctx: Context, order: Order) -> None:
    """Warn the admins if another account has a refund of this order, and say so on its cards."""
    refunds = await ledger.of_order(tx, order.id)
    keys = [r.key for r in refunds if r.person_id != ctx.user.id and r.status in ledger.ACTIVE]
    if not keys:
        return
    warning = t("whose.second_account", who=ctx.user.label, order=order.id)
    await people.tell_admins(tx, warning, data_subject=ctx.user.id)
    for approval in await runs.waiting_cards(tx, keys):
        details = joined([approval.card["details"], risks.other_accounts_warning([ctx.user.id])])
        approval.card = approval.card | {"details": details}
        await cards.update(tx, approval)


def _is_theirs(ctx: Context) -> ColumnElement[bool]:
    """Match the user's orders. Once SMTP is set up, a typed email no longer counts."""
    proved = exists().where(
        ProvedOrder.person_id == ctx.user.id,
        ProvedOrder.order_id == Order.id,
        ProvedOrder.email == func.coalesce(func.nullif(Order.email, ""), Order.phone),
    )
    given = select(CustomerEmail.email).filter_by(person_id=ctx.user.id)
    if integrations.of(ctx).mailer:
        given = given.filter_by(proof="phone")
    return Order.email.in_(_verified_emails(ctx)) | (Order.email.in_(given) & proved)


def _verified_emails(ctx: Context) -> Select[str]:
    return select(CustomerEmail.email).filter_by(person_id=ctx.user.id, proof="code")
