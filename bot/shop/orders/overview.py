"""The /order command, which shows admins and staff an order, its requests and its messages."""

from sqlalchemy import select

from bot.api import Context, Flow, Refused, Text, quoted, tool, workflow
from bot.chat.access import LIST_TAG
from bot.chat.handoff import handoff_log
from bot.chat.handoff.handoff_log import Line
from bot.locales import joined
from bot.locales import t as common
from bot.runtime import steps
from bot.runtime.approvals import cards
from bot.runtime.dialogue import phrases
from bot.runtime.dialogue.said import Said
from bot.shop.cases.table import Case
from bot.shop.money import money
from bot.shop.orders import card_lines, extract, lookup, subjects
from bot.shop.refunds import ledger, policy_file, risks, runs, status_text
from bot.shop.tables import Order, Refund
from bot.shop.texts import t
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Approval, Person, Run, Step

ORDERS_LISTED, REQUESTS_SHOWN, MESSAGES_SHOWN, ACCOUNTS_SHOWN = 10, 8, 6, 3
RUNS_SEARCHED = 50


@workflow(command=t.lazy("menu.order"), admins_only=True, staff=True, available=lookup.exist)
def order(flow: Flow) -> Text | None:
    search = flow.goal.strip() or flow.ask(t("overview.which"), r"[\d@]")
    if not (found := flow.call(search_orders, search=search)):
        return t("overview.none", words=quoted(search, 80))
    number = next(iter(found))
    if len(found) > 1:
        number = flow.choose(t("overview.several"), found)
    flow.call(show_order, number=number)
    return None


@tool(repeatable=True, timeout=180)
async def search_orders(ctx: Context, search: str) -> dict[str, Text]:
    """Return a label for the order with this number, or for the latest with this email."""
    _require_staff(ctx)
    if email := extract.email_address(search):
        is_down = not await lookup.refresh_all_of(ctx, [email])
        newest = Order.shipped_on.desc().nulls_first(), Order.id.desc()
        theirs = select(Order).filter_by(email=email).order_by(*newest).limit(ORDERS_LISTED)
        async with ctx.read() as tx:
            found = list(await tx.scalars(theirs))
    else:
        typed = search.removeprefix("#")[: extract.MAX_CHARACTERS]
        number = extract.order_number(search) or typed
        reading = await lookup.read(ctx, number)
        is_down = reading == "shop_down"
        async with ctx.read() as tx:
            one = await lookup.find(tx, typed) or await lookup.find(tx, number)
        found = [one] if one else []
        if reading == "out_of_sight" and not one:
            raise Refused(t("overview.out_of_sight"))
    if is_down and not found:
        raise Refused(t("overview.shop_down"))
    return {x.id: t("whose.button", order=x.id, total=money(x.total, x.currency)) for x in found}


@tool(repeatable=True)
async def show_order(ctx: Context, number: str) -> None:
    """Send an order's overview. It is no step's result, where /forget would not find it."""
    _require_staff(ctx)
    async with ctx.write() as tx:
        found = await tx.get_one(Order, number)
        ids = (await risks.accounts(tx, found))[:ACCOUNTS_SHOWN]
        customers = [await tx.get_one(Person, each) for each in ids]
        requests: list[Refund | Case] = [*await ledger.of_order(tx, number)]
        requests += await Case.of_order(tx, number)
        waiting = (await runs.waiting_cards(tx, [x.key for x in requests]))[:REQUESTS_SHOWN]
        parts = [
            _facts(ctx, found),
            _requests(requests),
            *[await _messages(tx, customer, found) for customer in customers],
            None if customers else t("overview.no_account"),
        ]
        buttons = [
            *([Button(t("overview.open", id=x.id), ("show_card", x.id))] for x in waiting),
            *([_write_button(customer)] for customer in customers),
        ]
        chat = await people.private_chat(tx, await tx.get_one(Person, ctx.user.id))
        outbox.send(tx, chat, joined(parts, "\n\n"), buttons, tag=LIST_TAG, admins_only=True)


def _write_button(customer: Person) -> Button:
    who = people.marked(customer, customer.name or customer.external_id)
    return Button(t("overview.write", who=who), ("write", customer.id))


def _require_staff(ctx: Context) -> None:
    if not ctx.user.is_staff:
        raise Refused(common("access.admins_only"))


def _facts(ctx: Context, found: Order) -> Text:
    today = policy_file.today(ctx.home)
    parcels = []
    for parcel in found.parcels:
        state = card_lines.progress(
            parcel.progress(today), parcel.delivered_on or parcel.shipped_on
        )
        tracking = " ".join(filter(None, [parcel.carrier, parcel.tracking_number]))
        parcels.append(joined([state, f"({quoted(tracking)})" if tracking else None], " "))
    lines = [
        t("overview.head", order=found.id),
        t("task.customer", email=quoted(found.email)) if found.email else None,
        card_lines.purchase(found),
        *([t("case.is_cancelled")] if found.cancelled else parcels),
        t("case.is_unpaid") if found.unpaid else None,
        t("task.unclear", words=quoted(found.unclear)) if found.unclear else None,
        card_lines.refunded_in_shop(found),
        card_lines.age(found),
        lookup.link(ctx, found),
    ]
    return joined(lines)


def _requests(requests: list[Refund | Case]) -> Text:
    lines = [
        t("overview.dated", line=status_text.for_admins(each), date=each.requested_at.date())
        for each in sorted(requests, key=lambda each: each.requested_at)[-REQUESTS_SHOWN:]
    ]
    return joined([t("overview.requests"), *lines]) if lines else t("overview.no_requests")


async def _messages(tx: Tx, customer: Person, found: Order) -> Text:
    """Return the last messages about the order, from the customer's runs and hand-offs."""
    theirs = select(Run).filter_by(person_id=customer.id).where(Run.workflow.is_not(None))
    latest = list(await tx.scalars(theirs.order_by(Run.id.desc()).limit(RUNS_SEARCHED)))
    lines: list[Line] = []
    for run in reversed(latest):
        if found.id.lower() in map(str.lower, subjects.looked_up(run)):
            for line in await _lines_of(tx, run):
                lines += await _not_about_others(tx, [line], found)
    for exchange in await handoff_log.by_handoff(tx, customer.id):
        lines += await _not_about_others(tx, exchange, found)
    telling = {x.text: x for x in lines if x.side == "admin" or _says_something(x.text)}
    shown = [
        t(f"overview.{line.side}", date=line.at.date(), words=quoted(line.text, 300))
        for line in sorted(telling.values(), key=lambda line: line.at)[-MESSAGES_SHOWN:]
    ]
    head = t("overview.messages" if shown else "overview.no_messages", who=people.named(customer))
    return joined([head, *shown])


async def _not_about_others(tx: Tx, lines: list[Line], found: Order) -> list[Line]:
    """Leave out each line that names only other orders, and what follows until one names this."""
    kept, is_this = [], True
    for line in lines:
        numbers = extract.order_numbers(line.text)
        if named := [each for number in numbers if (each := await lookup.find(tx, number))]:
            is_this = found in named
        if is_this:
            kept.append(line)
    return kept


async def _lines_of(tx: Tx, run: Run) -> list[Line]:
    """Return what the customer wrote in a run or added to its card, and what an admin typed."""
    said = Said.so_far(run)
    asked = select(Approval).join(Step).where(Step.run_id == run.id)
    added = [words for each in await tx.scalars(asked) for words in cards.messages_of(each)]
    typed = [call.reason or call.arguments.get("answer") for _, call in steps.calls(run)]
    return [
        *(Line("user", words, at=run.created_at) for words in (said.opening, *said.after, *added)),
        *(Line("admin", words, at=run.created_at) for words in typed if words),
    ]


def _says_something(text: str) -> bool:
    """Return False for a command, or for a bare order number or email."""
    return not text.startswith("/") and (phrases.has_prose(text) or text.rstrip(".!?").isalpha())
