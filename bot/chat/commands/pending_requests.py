"""Handles the commands and buttons for requests that wait for an admin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from bot.chat import access, handoff, prompts
from bot.chat.context import HandlerContext, Services
from bot.locales import Text, joined, t
from bot.runtime import approvals, cards
from bot.runtime.actions import ANYTHING
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Amendment, Refused, tool
from bot.runtime.workflows import Flow, workflow
from bot.store import people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Approval, Chat, Person, Verdict

CARDS_AT_ONCE = 5
MAX_REASON = 500


async def pending(ctx: HandlerContext, _: str) -> None:
    """Handle /pending: send an admin the cards again, or show anyone else their own requests."""
    if ctx.person.is_admin:
        await more_cards(ctx)
        return
    ctx.require_privacy()
    still_open = [*await approvals.pending(ctx.tx), *await approvals.awaiting_retry(ctx.tx)]
    own = [approval for approval in still_open if approval.person_id == ctx.person.id]
    ctx.reply(joined([t("pending.yours"), *_titles(own)]) if own else t("pending.none"))


def _titles(requests: Sequence[Approval]) -> list[Text]:
    return [joined(["•", approval.card["title"]], " ") for approval in requests]


async def more_cards(ctx: HandlerContext, *after: int) -> None:
    ctx.require_admin_chat()
    await ctx.services.approvals.refresh(ctx.tx)
    if slow := [] if after else await approvals.awaiting_retry(ctx.tx):
        ctx.reply_to_admins(joined([t("pending.under_way"), *_titles(slow)]))
    if not await show_waiting(ctx.tx, None, ctx.chat, after) and not slow:
        ctx.reply(t("pending.none"))


async def show_waiting(
    tx: Tx, lead: Text | None, chat: Chat | None = None, after: tuple[int, ...] = ()
) -> bool:
    """Send the next few cards that wait for an admin. Return False if there are none."""
    shows = {
        **{
            (-1 if cards.is_urgent(x) else 0, x.id): partial(cards.show, tx, x, chat)
            for x in await approvals.pending(tx)
        },
        **{(1, x.id): partial(handoff.show, tx, x, chat) for x in await handoff.unanswered(tx)},
        **{
            (2, x.id): partial(access.request_access, tx, x, chat)
            for x in await access.access_requests(tx)
        },
    }
    waiting = sorted(key for key in shows if key > after)
    if waiting and lead:
        await people.tell_admins(tx, lead, chat=chat)
    for key in waiting[:CARDS_AT_ONCE]:
        await shows[key]()
    if later := waiting[CARDS_AT_ONCE:]:
        more = Button(t("pending.show"), ("pending", *waiting[CARDS_AT_ONCE - 1]))
        await people.tell_admins(tx, t("pending.more", count=len(later)), [[more]], chat=chat)
    return bool(waiting)


async def decide(ctx: HandlerContext, approval_id: int, verdict: str) -> None:
    await ctx.services.approvals.decide(ctx.tx, approval_id, ctx.person, Verdict(verdict))


async def choose(ctx: HandlerContext, approval_id: int, key: str) -> None:
    await ctx.services.approvals.decide(ctx.tx, approval_id, ctx.person, Verdict.APPROVED, key)


async def ask_admin(ctx: HandlerContext, approval_id: int, *, verdict: Verdict) -> None:
    """Ask the admin for the text that a button needs: an amendment, or a reason."""
    approval = await ctx.services.approvals.open_to(ctx.tx, approval_id, ctx.person, verdict)
    await prompts.start(ctx, decide_in_words, f"{approval_id} {verdict}", approval.person_id)


@dataclass(frozen=True)
class Question:
    """This holds the question that an admin is asked about a request, and the requester's label."""

    who: str
    text: Text
    expects: str


@workflow(admins_only=True)
def decide_in_words(flow: Flow) -> Text | None:
    request, verdict = flow.goal.split()
    question = flow.call(decision_question, request=request, verdict=verdict)
    if not (text := flow.ask(question.text, question.expects, {"": t("run.cancel")})):
        return t("approval.left", id=request, who=question.who)
    try:
        flow.call(give_verdict, request=request, verdict=verdict, words=text)
    except Refused as refusal:
        return joined([t("approval.about", id=request, who=question.who), refusal.text])
    return t("approval.noted", id=request, who=question.who)


@tool(read_only=True)
async def decision_question(ctx: Context, request: int, verdict: Verdict) -> Question:
    """Return the question for an admin who changes a request, or rejects it with a reason."""
    async with ctx.read() as tx:
        approval = await tx.get_one(Approval, request)
        who, card = people.named(approval.person), approval.card
    head = t("approval.about", id=request, who=who)
    if verdict == Verdict.APPROVED:
        amendment = Amendment(**card["amendment"])
        return Question(who, joined([head, amendment.question]), amendment.expects)
    return Question(who, joined([head, t("approval.why", title=card["title"])]), ANYTHING)


@tool(repeatable=True)
async def give_verdict(ctx: Context, request: int, verdict: Verdict, words: str) -> None:
    """Decide on a request, with the admin's amendment or their reason for a rejection."""
    if len(words) > MAX_REASON:
        raise Refused(t("limit.length", limit=MAX_REASON))
    async with ctx.write() as tx:
        admin = await tx.get_one(Person, ctx.user.id)
        await ctx.service(Services).approvals.decide(tx, request, admin, verdict, words)


async def withdraw(ctx: HandlerContext, approval_id: int) -> None:
    await ctx.services.approvals.withdraw(ctx.tx, approval_id, ctx.person)
