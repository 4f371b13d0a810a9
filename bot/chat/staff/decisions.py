"""Handles the buttons with which an admin decides a request, and a user withdraws one."""

from dataclasses import dataclass

from bot.chat.context import HandlerContext, Services
from bot.chat.faq import drafts
from bot.chat.staff import prompts
from bot.locales import Text, joined, t
from bot.runtime.actions import ANYTHING
from bot.runtime.approvals import cards
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Amendment, Refused, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store import people
from bot.store.tables import Approval, Person, Verdict

MAX_REASON = 500


async def decide(ctx: HandlerContext, approval_id: int, verdict: str) -> None:
    await ctx.services.approvals.decide(ctx.tx, approval_id, ctx.person, Verdict(verdict))


async def choose(ctx: HandlerContext, approval_id: int, key: str) -> None:
    await ctx.services.approvals.decide(
        ctx.tx, approval_id, ctx.person, Verdict.APPROVED, choice=key
    )


async def show_card(ctx: HandlerContext, approval_id: int) -> None:
    ctx.require_staff_chat()
    approval = await ctx.tx.get(Approval, approval_id)
    if approval is None or approval.verdict != Verdict.PENDING:
        raise Refused(t("tap.stale"))
    await ctx.services.approvals.refresh(ctx.tx, approval)
    await cards.show(ctx.tx, approval, ctx.chat)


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


@workflow(admins_only=True, staff=True)
def decide_in_words(flow: Flow) -> Text | None:
    request, verdict = flow.goal.split()
    question = flow.call(decision_question, request=request, verdict=verdict)
    text = question.text
    while words := flow.ask(text, question.expects, {"": t("run.cancel")}):
        try:
            flow.call(give_verdict, request=request, verdict=verdict, words=words)
            return None
        except Refused as refusal:
            if not flow.call(is_undecided, request=request):
                return joined([t("approval.about", id=request, who=question.who), refusal.text])
            text = joined([refusal.text, question.text], "\n\n")
    return t("approval.left", id=request, who=question.who)


@tool(read_only=True)
async def is_undecided(ctx: Context, request: int) -> bool:
    """Return whether a request still waits for a decision."""
    async with ctx.read() as tx:
        approval = await tx.get(Approval, request)
        return approval is not None and approval.verdict == Verdict.PENDING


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
    why = t("approval.why", title=card["title"])
    if key := card.get("explained_choice"):
        why = t("approval.why_choice", title=card["title"], label=card["choices"][key])
    return Question(who, joined([head, why]), ANYTHING)


@tool(repeatable=True)
async def give_verdict(ctx: Context, request: int, verdict: Verdict, words: str) -> None:
    """Decide on a request, with the admin's amendment or their reason for a rejection."""
    if len(words) > MAX_REASON:
        raise Refused(t("limit.length", limit=MAX_REASON))
    async with ctx.write() as tx:
        admin = await tx.get_one(Person, ctx.user.id)
        services = ctx.service(Services)
        await services.approvals.decide(tx, request, admin, verdict, words)
        approval = await tx.get_one(Approval, request)
        to_faq = await drafts.offer_after_request(tx, services.agents, admin, approval, words)
        noted = t("approval.noted", id=request, who=people.named(approval.person))
        text = joined([noted, t("faq.keep_it") if to_faq else None], "\n\n")
        chat = await people.private_chat(tx, admin)
        buttons = [*to_faq, *await cards.next_button(tx, chat)]
        await people.tell_admins(tx, text, buttons, chat=chat, data_subject=approval.person_id)


async def withdraw(ctx: HandlerContext, approval_id: int) -> None:
    await ctx.services.approvals.withdraw(ctx.tx, approval_id, ctx.person)
