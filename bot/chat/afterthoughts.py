"""Handles a message that takes back, or adds to, the open question or a waiting request."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select

from bot.chat.context import Services
from bot.clock import now
from bot.locales import Text, localize, quoted, t
from bot.runtime import approvals, lifecycle, run_questions
from bot.runtime.approvals import cards
from bot.runtime.dialogue import phrases, said
from bot.runtime.dialogue.said import Said
from bot.runtime.intents import wishes
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Approval, Person, Run, RunState, Verdict

RECENTLY_APPROVED = timedelta(days=14)
"""A user who takes back a request this soon after making it is offered to tell the admins."""


@dataclass(frozen=True)
class _Request:
    id: int
    title: Text
    is_certain: bool
    """The message can only be about this request, so the user need not confirm."""
    is_approved: bool = False


async def takes_something_back(tx: Tx, turn: Run, asking: Run | None) -> bool:
    """Return whether the message says "never mind" to something that is still open."""
    text = turn.input_text
    if asking and run_questions.question_of(asking).yes and phrases.is_no(text):
        return True
    return phrases.takes_back(text) and bool(
        await _open_questions(tx, turn) or await _request_meant(tx, turn)
    )


async def recent_request(tx: Tx, turn: Run) -> Approval | None:
    """Return the waiting request that a file or a remark belongs to."""
    requests, last = await _requests(tx, turn), await said.last_step(tx, turn)
    for each in requests:
        if (last and last.step.id == each.step_id) or now() - each.created_at <= said.RECENT:
            return each
    return None


@workflow(private=False)
def never_mind(flow: Flow) -> Text | None:
    request = flow.call(drop_questions)
    if request is None:
        return None if phrases.wish(flow.goal) else t("talk.dropped")
    if request.is_approved:
        choices = {"yes": t("talk.tell_admins"), "no": t("talk.leave_approved")}
        question = t("talk.approved", title=request.title)
        if flow.choose(question, choices, yes="yes", no="no") == "no":
            return t("talk.all_right")
        flow.call(report_regret, approval_id=request.id, words=flow.goal)
        return t("talk.admins_told")
    if not request.is_certain:
        choices = {"yes": t("approval.withdraw"), "no": t("talk.leave_request")}
        question = t("talk.withdraw", title=request.title)
        if flow.choose(question, choices, yes="yes", no="no") == "no":
            return t("talk.still_open", title=request.title)
    flow.call(withdraw_request, approval_id=request.id)
    return None


@workflow(private=False)
def add_remark(flow: Flow) -> Text | None:
    return flow.call(acknowledge_remark)


@tool(repeatable=True)
async def drop_questions(ctx: Context) -> _Request | None:
    """Close the user's open questions, and return the request that they may want to withdraw."""
    async with ctx.write() as tx:
        turn = await tx.get_one(Run, ctx.run_id)
        text, last = turn.input_text, await said.last_step(tx, turn)
        turn.next_wish = phrases.wish(text) or None
        questions = await _open_questions(tx, turn)
        for asking in questions:
            await lifecycle.hand_on(tx, asking, turn)
        if phrases.is_no(text) or (request := await _request_meant(tx, turn)) is None:
            return None
        if request.verdict == Verdict.APPROVED:
            is_about_question = any(each.workflow for each in questions)
            approved = _Request(
                request.id, request.card["title"], is_certain=False, is_approved=True
            )
            return None if is_about_question else approved
        is_last = last is not None and last.step.id == request.step_id
        if t.has_word(text, "withdraw"):
            is_clear = is_last or len(await _requests(tx, turn)) == 1
        else:  # An urgent request, or one that never expires, may be too late to make again.
            is_clear = is_last and bool(request.expires_at) and not cards.is_urgent(request)
        # "Don't cancel 2001" may name an order whose request is no cancellation.
        is_certain = is_clear and not (questions or turn.next_wish or wishes.numbers(text))
        return _Request(request.id, request.card["title"], is_certain)


@tool(repeatable=True)
async def withdraw_request(ctx: Context, approval_id: int) -> None:
    """Withdraw one of the user's own requests, as its button does."""
    async with ctx.write() as tx:
        person = await tx.get_one(Person, ctx.user.id)
        await ctx.service(Services).approvals.withdraw(tx, approval_id, person)


@tool(repeatable=True)
async def report_regret(ctx: Context, approval_id: int, words: str) -> None:
    """Tell the admins that the user no longer wants a request that they have approved."""
    async with ctx.read() as tx:
        theirs = select(Approval).filter_by(id=approval_id, person_id=ctx.user.id)
        title = (await tx.scalars(theirs)).one().card["title"]
    await ctx.tell_admins(
        t("talk.regret", who=ctx.user.label, id=approval_id, title=title, words=quoted(words))
    )


@tool(repeatable=True)
async def acknowledge_remark(ctx: Context) -> Text | None:
    """Ask the open question again, or else add the user's message to their waiting request."""
    async with ctx.write() as tx:
        turn = await tx.get_one(Run, ctx.run_id)
        last, request = await said.last_step(tx, turn), await recent_request(tx, turn)
        # A question about the topic leads to no card by itself, so a request comes before it.
        if last and last.is_open_question and (last.run.workflow or request is None):
            last.run.unrelated_messages = 0
            await run_questions.ask_again(tx, last.run, t("talk.noted"))
            return None
        if request is None:
            return t("run.changed")
        own = Said.at_start(turn)
        await approvals.add_notes(tx, request, own.words, own.files)
        return t("talk.added", title=request.card["title"])


async def _open_questions(tx: Tx, turn: Run) -> list[Run]:
    """Return the asking runs of this conversation, and the last one even if it is older."""
    last = await said.last_step(tx, turn)
    runs = dict.fromkeys([*await said.earlier_runs(tx, turn), *([last.run] if last else [])])
    return [run for run in runs if run.state == RunState.ASKING and not lifecycle.is_prompt(run)]


async def _request_meant(tx: Tx, turn: Run) -> Approval | None:
    """Return the request that the message takes back. A vague phrase reaches only a recent one."""
    if numbers := wishes.numbers(turn.input_text):
        for each in filter(None, [*await _requests(tx, turn), await _recently_approved(tx, turn)]):
            if numbers & wishes.numbers(localize(each.card["title"], turn.chat.language)):
                return each
        if not phrases.wish(turn.input_text):
            return None  # The number belongs to no other wish, so it names another order.
    if t.has_word(turn.input_text, "withdraw"):
        return next(iter(await _requests(tx, turn)), None) or await _recently_approved(tx, turn)
    return await recent_request(tx, turn)


async def _recently_approved(tx: Tx, turn: Run) -> Approval | None:
    """Return the person's latest request, if it was approved."""
    theirs = select(Approval).filter_by(person_id=turn.person_id).order_by(Approval.id.desc())
    recent = await tx.scalars(theirs.where(Approval.created_at > now() - RECENTLY_APPROVED))
    latest = next((each for each in recent if each.is_request), None)
    return latest if latest and latest.verdict == Verdict.APPROVED else None


async def _requests(tx: Tx, turn: Run) -> list[Approval]:
    """Return the person's requests that have a Withdraw button in this chat, newest first."""
    theirs = select(Approval).filter_by(person_id=turn.person_id, verdict=Verdict.PENDING)
    return [
        each
        for each in list(await tx.scalars(theirs.order_by(Approval.id.desc())))
        if any(
            x.chat_id == turn.chat_id for x in await outbox.tagged(tx, cards.requester_tag(each))
        )
    ]
