"""Manages the calls that wait for an admin. Requests are stored, so they survive a restart."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import func, select

from bot import business
from bot.clock import now
from bot.locales import Text, joined, quoted, t
from bot.runtime import lifecycle, timers
from bot.runtime.actions import Attachment
from bot.runtime.approvals import cards, deadlines, limits
from bot.runtime.approvals.hooks import Hooks
from bot.runtime.dialogue import phrases
from bot.runtime.dialogue.said import Said
from bot.runtime.plugins.code import PluginFault
from bot.runtime.steps import CallStep
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Amendment, Refused, Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store import outbox, people
from bot.store.database import StoreUnavailable, Tx
from bot.store.outbox import Button
from bot.store.tables import Approval, Person, Run, RunState, Step, StepState, Timer, Verdict

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 5
DELIVERY_CHECK = timedelta(seconds=15)
"""This long after a decision, its admin is told if the user cannot be reached."""
DELIVERY_TIMER = "approval_delivery"
RETRY_TIMER = "retry"
_PENDING = Approval.verdict == Verdict.PENDING


@dataclass(frozen=True)
class _Obstacle:
    """An obstacle says why an approved call cannot go ahead."""

    for_user: Text
    for_admins: Text


@dataclass(frozen=True)
class Approvals:
    environment: ToolEnvironment
    registry: ToolRegistry
    lifetime: timedelta

    async def request_approval(self, tx: Tx, run: Run, step: Step, tool: Tool[Any]) -> None:
        """Store the request and show it to the admins. Raises `Refused`."""
        card = await Hooks(self.environment, tx, tool, run, step).card()
        approval = Approval(step=step, person=run.person, card=asdict(replace(card, unrelated=())))
        asks = not (card.choices or card.automatic)
        if asks and card.expires:
            await _limit_requests(tx, run)
        if run.workflow and run.parent_approval_id is None and not card.choices:
            _attach_what_was_said(approval, run, card.unrelated)
        tx.add(approval)
        CallStep.update(step, needed_approval=True)
        step.state, run.state = StepState.WAITING, RunState.SUSPENDED
        await tx.flush()
        await self._update_cost(tx, approval)
        if asks:
            await deadlines.schedule(tx, approval, self.lifetime)
        if card.urgent:
            await deadlines.schedule_urgent(tx, approval)
        await cards.show(tx, approval)
        await lifecycle.clear_status(tx, run)
        if asks:
            withdraw = Button(t("approval.withdraw"), ("withdraw", approval.id))
            text = card.acknowledgement or t("approval.sent", title=card.title)
            text = joined([text, business.hours().notice()])
            lifecycle.tell(tx, run, text, [[withdraw]], tag=cards.requester_tag(approval))
            await lifecycle.start_next_wish(tx, run)
        elif card.acknowledgement:
            lifecycle.tell(tx, run, card.acknowledgement)
        if card.automatic:
            await self._close(tx, approval, Verdict.APPROVED)

    async def decide(
        self,
        tx: Tx,
        approval_id: int,
        admin: Person,
        verdict: Verdict,
        text: str | None = None,
        *,
        choice: str | None = None,
    ) -> None:
        """Record an admin's decision, or raise `Refused` if it is not allowed.

        `text` is an amendment, or the reason for a rejection. A task cannot be rejected, so there
        the reason goes with its `explained_choice`.
        """
        approval = await self.open_to(tx, approval_id, admin, verdict)
        if approval.expires_at and approval.expires_at <= now():
            await self._close(tx, approval, Verdict.EXPIRED)
            return
        if text and not _takes_words(approval, verdict):
            raise Refused(t("tap.stale"))
        step = approval.step
        CallStep.update(step, decided_by=people.named(admin))
        if text and verdict == Verdict.REJECTED:
            CallStep.update(step, reason=text)
            choice = approval.card.get("explained_choice")
        elif text:
            await self._amend(tx, approval, text)
        if choice:
            verdict = Verdict.APPROVED
            CallStep.update(step, arguments=CallStep.of(step).arguments | {"choice": choice})
        if verdict == Verdict.APPROVED:
            await self._require_limit(tx, approval, admin)
        await self._close(tx, approval, verdict, admin)

    async def open_to(self, tx: Tx, approval_id: int, admin: Person, verdict: Verdict) -> Approval:
        """Return the request if this person may give it this verdict, or raise `Refused`."""
        approval = await _require_pending(tx, approval_id)
        if not admin.is_staff:
            raise Refused(t("access.admins_only"))
        approves = verdict == Verdict.APPROVED or not approval.is_request
        own = approves and approval.person_id == admin.id
        if own and any(each is not admin for each in await people.admins(tx)):
            raise Refused(t("approval.own"))
        if not approval.is_request:  # No amendment changes a task's cost, so refuse before asking.
            await self._require_limit(tx, approval, admin)
        return approval

    async def withdraw(self, tx: Tx, approval_id: int, person: Person) -> None:
        approval = await _require_pending(tx, approval_id)
        if approval.person_id != person.id:
            raise Refused(t("tap.not_yours"))
        await self._close(tx, approval, Verdict.CANCELLED)

    async def expire(self, tx: Tx, approval_id: int) -> None:
        """End a request that nobody has decided on. This handles `EXPIRY_TIMER`."""
        if approval := await deadlines.if_pending(tx, approval_id):
            await self._close(tx, approval, Verdict.EXPIRED)

    async def refresh(self, tx: Tx, approval: Approval) -> None:
        """Rebuild a task's card. Tasks never expire, so their facts may have changed."""
        hooks = await self._hooks(tx, approval.step)
        if approval.card["choices"] and hooks and hooks.tool.request_hook:
            with suppress(Refused, PluginFault):
                approval.card = asdict(await hooks.card())
        await self._update_cost(tx, approval)
        await cards.update(tx, approval)

    async def _hooks(self, tx: Tx, step: Step) -> Hooks | None:
        """Return the hooks of the step's tool, unless the owner has removed that tool."""
        tool, run = self.registry.tool_of(step), await tx.get_one(Run, step.run_id)
        return Hooks(self.environment, tx, tool, run, step) if tool else None

    async def _update_cost(self, tx: Tx, approval: Approval) -> None:
        hooks = await self._hooks(tx, approval.step)
        cost = await hooks.cost() if hooks else None
        approval.card = approval.card | limits.stored(cost)

    async def _require_limit(self, tx: Tx, approval: Approval, person: Person) -> None:
        """Refuse staff who may not approve the call with its present arguments and facts."""
        if not person.is_admin:
            await self._update_cost(tx, approval)
            if not limits.allows(person, approval):
                who = await limits.who_can_approve(tx, approval)
                raise Refused(joined([t("approval.over_limit"), who]))

    async def _amend(self, tx: Tx, approval: Approval, text: str) -> None:
        step = approval.step
        hooks = await self._hooks(tx, step)
        if hooks is None or hooks.tool.amend_hook is None:
            raise Refused(t("approval.tool_gone"))
        answer, reason = Amendment(**approval.card["amendment"]).split(text)
        try:
            changes = await hooks.changes(answer)
        except PluginFault as fault:
            raise Refused(t("approval.amend_failed", cause=str(fault))) from None
        asked = CallStep.of(step).arguments
        CallStep.update(step, amendment=answer, reason=reason)
        CallStep.update(step, original_arguments=asked, arguments=asked | changes)

    async def _close(
        self, tx: Tx, approval: Approval, verdict: Verdict, admin: Person | None = None
    ) -> None:
        """Store the verdict, run the tool's hook and tell both sides, in one transaction."""
        step, title = approval.step, approval.card["title"]
        run = await tx.get_one(Run, step.run_id)
        obstacle = await self._run_decision_hook(tx, step, verdict)
        if verdict == Verdict.APPROVED and obstacle:
            verdict = Verdict.CANCELLED
            await self._run_decision_hook(tx, step, verdict)
            user_notice = t("approval.blocked", title=title, why=obstacle.for_user)
            who = people.named(admin) if admin else ""
            outcome = t("card.blocked", who=who, why=obstacle.for_admins)
        elif verdict == Verdict.APPROVED:
            user_notice, outcome = None, t("card.under_way")
        else:
            user_notice, outcome = t(f"approval.{verdict}", title=title), None
        if verdict == Verdict.REJECTED and (reason := CallStep.of(step).reason):
            user_notice = joined(
                [user_notice, t("approval.reason", words=quoted(reason, len(reason)))]
            )
        approval.verdict, approval.decider = verdict, admin
        step.state = StepState.APPROVED if verdict == Verdict.APPROVED else StepState.DECLINED
        step.result, run.state = user_notice, RunState.READY
        await deadlines.cancel(tx, approval)
        if admin:
            await timers.schedule(tx, DELIVERY_TIMER, approval.id, now() + DELIVERY_CHECK)
        await cards.close(tx, approval, outcome)
        await outbox.edit_tagged(tx, cards.requester_tag(approval))
        if user_notice:
            lifecycle.tell(tx, run, user_notice)
        if verdict == Verdict.EXPIRED:  # An edit causes no notification on a phone.
            notice = t("card.expired_notice", id=approval.id, title=title)
            await people.tell_admins(tx, notice, data_subject=run.person_id)

    async def _run_decision_hook(self, tx: Tx, step: Step, verdict: Verdict) -> _Obstacle | None:
        """Run the tool's decision hook, and return why the call cannot go ahead, if it can't."""
        if (hooks := await self._hooks(tx, step)) is None:
            return _Obstacle(t("approval.tool_gone"), t("approval.tool_gone"))
        failed = t("approval.hook_failed")
        try:
            async with tx.begin_nested():
                await hooks.decided(verdict)
        except Refused as refusal:
            return _Obstacle(refusal.text, refusal.text)
        except PluginFault as fault:
            return _Obstacle(failed, joined([failed, str(fault)]))
        except StoreUnavailable:
            raise
        except Exception:
            log.exception("The decision hook of %s failed.", hooks.tool.name)
            return _Obstacle(failed, failed)
        return None


async def _require_pending(tx: Tx, approval_id: int) -> Approval:
    if (approval := await deadlines.if_pending(tx, approval_id)) is None:
        raise Refused(t("tap.stale"))
    return approval


def _takes_words(approval: Approval, verdict: Verdict) -> bool:
    """Return whether the card still has the button that asked, since a task's card is rebuilt."""
    if verdict == Verdict.APPROVED:
        return bool(approval.card["amendment"])
    return approval.is_request or bool(approval.card.get("explained_choice"))


def _attach_what_was_said(approval: Approval, run: Run, unrelated: Sequence[str]) -> None:
    said = Said.so_far(run).without(unrelated)
    is_bare_command = run.conversation is None and not phrases.has_prose(said.opening)
    cards.attach(approval, said.after if is_bare_command else said.words, said.files)


async def add_notes(
    tx: Tx, approval: Approval, words: Sequence[str], files: Sequence[Attachment]
) -> None:
    """Add a user's later messages and files to their waiting request, or raise `Refused`.

    The admins also get them as new messages, because an edit causes no notification on a phone.
    """
    before = approval.card
    words, files = cards.attach(approval, words, files)
    too_many_words = words and len(cards.messages_of(approval)) > cards.MAX_MESSAGES
    if too_many_words or (files and len(cards.files_of(approval)) > cards.MAX_FILES):
        approval.card = before
        raise Refused(t("approval.full", messages=cards.MAX_MESSAGES, files=cards.MAX_FILES))
    await cards.update(tx, approval)
    await cards.send_files(tx, approval, files)
    if words:
        quotes = " ".join(quoted(message, cards.MAX_DETAILS) for message in words)
        news = t("card.added", id=approval.id, title=approval.card["title"], words=quotes)
        await people.tell_admins(tx, news, data_subject=approval.person_id)


async def _limit_requests(tx: Tx, run: Run) -> None:
    theirs = Approval.person_id == run.person_id, Approval.expires_at.is_not(None)
    if (await tx.scalar(select(func.count()).where(_PENDING, *theirs)) or 0) >= MAX_OPEN_REQUESTS:
        raise Refused(t("limit.requests", limit=MAX_OPEN_REQUESTS))


async def pending(tx: Tx) -> Sequence[Approval]:
    return (await tx.scalars(select(Approval).where(_PENDING).order_by(Approval.id))).all()


async def awaiting_retry(tx: Tx) -> Sequence[Approval]:
    """Return the approvals whose call or follow-up run waits for a retry after `Later`."""
    sleeping = select(Timer.subject_id).filter_by(kind=RETRY_TIMER)
    follow_ups = select(Run.parent_approval_id).where(
        Run.id.in_(sleeping), Run.state == RunState.SUSPENDED
    )
    calls = select(Step.id).where(Step.run_id.in_(sleeping), Step.state == StepState.STARTED)
    waiting = Approval.id.in_(follow_ups) | Approval.step_id.in_(calls)
    return (await tx.scalars(select(Approval).where(waiting).order_by(Approval.id))).all()
