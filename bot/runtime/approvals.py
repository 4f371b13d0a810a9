"""Calls that wait for an admin. The wait is rows, so it outlives the process."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import case, func, select

from bot.clock import now
from bot.locales import Text, joined, quoted, t
from bot.runtime import cards, run_log
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Refused, Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store import outbox, people
from bot.store.database import StoreUnavailable, Tx
from bot.store.outbox import Button
from bot.store.tables import Approval, Person, Run, RunState, Step, StepState, Verdict

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 5
REMIND_AFTER = 2 / 3
"""Of a request's lifetime."""
_PENDING = Approval.verdict == Verdict.PENDING


@dataclass(frozen=True)
class Approvals:
    environment: ToolEnvironment
    registry: ToolRegistry
    lifetime: timedelta

    async def request_approval(self, tx: Tx, run: Run, step: Step, tool: Tool[Any]) -> None:
        """Store the request and show it to the admins. Raises `Refused`."""
        if tool.request_hook:
            arguments = tool.signature.parse(step.payload["arguments"])
            card = await tool.request_hook(self.environment.context(run, step, tx), **arguments)
        else:
            card = cards.plain_card(tool, step.payload["arguments"])
        approval = Approval(step=step, person=run.person, card=asdict(card))
        if asks := not (card.choices or card.automatic):
            await _limit_requests(tx, run)
            approval.expires_at = now() + self.lifetime
            approval.remind_at = now() + self.lifetime * REMIND_AFTER
        tx.add(approval)
        step.state, step.payload = StepState.WAITING, {**step.payload, "held": True}
        run.state = RunState.SUSPENDED
        await tx.flush()
        await cards.show(tx, approval)
        await outbox.delete_tagged(tx, run_log.status_tag(run.id))
        if asks:
            withdraw = Button(t("approval.withdraw"), ("withdraw", approval.id))
            text = t("approval.sent", title=card.title)
            run_log.tell(tx, run, text, [[withdraw]], tag=cards.askers_tag(approval))
        elif card.automatic:
            await self._close(tx, approval, Verdict.APPROVED)

    async def decide(
        self, tx: Tx, approval_id: int, admin: Person, verdict: Verdict, words: str | None = None
    ) -> None:
        """An admin's tap. Raises `Refused` if it doesn't count.

        `words` are the reason for a rejection, the key of a choice, or an amendment.
        """
        approval = await self.open_to(tx, approval_id, admin, verdict)
        if approval.expires_at and approval.expires_at <= now():
            await self._close(tx, approval, Verdict.EXPIRED)
            return
        step = approval.step
        step.payload = {**step.payload, "by": people.named(admin)}
        if words and verdict == Verdict.REJECTED:
            step.payload = {**step.payload, "reason": words}
        elif words:
            changes = (
                {"choice": words}
                if approval.card["choices"]
                else await self._amend(tx, step, words)
            )
            step.payload = {**step.payload, "arguments": step.payload["arguments"] | changes}
        await self._close(tx, approval, verdict, admin)

    async def open_to(self, tx: Tx, approval_id: int, admin: Person, verdict: Verdict) -> Approval:
        """The request, if this person may give it this verdict. Raises `Refused`."""
        approval = await self._still_open(tx, approval_id)
        if not admin.is_admin:
            raise Refused(t("access.admins_only"))
        own = approval.person_id == admin.id and verdict == Verdict.APPROVED
        if own and len(await people.admins(tx)) > 1:
            raise Refused(t("approval.own"))
        return approval

    async def withdraw(self, tx: Tx, approval_id: int, person: Person) -> None:
        approval = await self._still_open(tx, approval_id)
        if approval.person_id != person.id:
            raise Refused(t("tap.not_yours"))
        await self._close(tx, approval, Verdict.CANCELLED)

    async def expire(self) -> float | None:
        """Send the reminders and end the requests that are due. Returns when to look again."""
        moment = case(
            (Approval.remind_at < Approval.expires_at, Approval.remind_at),
            else_=Approval.expires_at,
        )
        if (wait := await self.environment.db.seconds_until(moment, _PENDING)) != 0:
            return wait
        async with self.environment.db.write() as tx:
            for approval in await pending(tx):
                if approval.expires_at and approval.expires_at <= now():
                    await self._close(tx, approval, Verdict.EXPIRED)
                elif approval.expires_at and approval.remind_at and approval.remind_at <= now():
                    approval.remind_at, left = None, approval.expires_at - now()
                    lead = t("card.reminder", hours=max(1, round(left / timedelta(hours=1))))
                    await cards.show(tx, approval, lead=lead)
        return None

    async def refresh(self, tx: Tx, only: Tool[Any] | None = None) -> None:
        """Write the admins' tasks again: they never expire, so their facts may have changed."""
        for approval in await pending(tx):
            step = approval.step
            tool = self.registry.tools.get(step.payload["name"])
            if approval.card["choices"] and tool and tool.request_hook and only in (None, tool):
                context = self.environment.context(await tx.get_one(Run, step.run_id), step, tx)
                arguments = tool.signature.parse(step.payload["arguments"])
                with suppress(Refused):
                    approval.card = asdict(await tool.request_hook(context, **arguments))
                    await cards.update(tx, approval)

    async def _amend(self, tx: Tx, step: Step, words: str) -> dict[str, Any]:
        tool = self.registry.tools.get(step.payload["name"])
        if tool is None or tool.amend_hook is None:
            raise Refused(t("approval.tool_gone"))
        context = self.environment.context(await tx.get_one(Run, step.run_id), step, tx)
        changes = await tool.amend_hook(
            context, words, **tool.signature.parse(step.payload["arguments"])
        )
        step.payload = {**step.payload, "amended": words, "asked": step.payload["arguments"]}
        return dict(to_jsonable_python(changes))

    async def _still_open(self, tx: Tx, approval_id: int) -> Approval:
        approval = await tx.get(Approval, approval_id)
        if approval is None or approval.verdict != Verdict.PENDING:
            raise Refused(t("tap.stale"))
        return approval

    async def _close(
        self, tx: Tx, approval: Approval, verdict: Verdict, admin: Person | None = None
    ) -> None:
        """The verdict, the tool's own bookkeeping and the news, in the caller's transaction."""
        step, title = approval.step, approval.card["title"]
        run = await tx.get_one(Run, step.run_id)
        obstacle = await self._consult(tx, run, step, verdict)
        if verdict == Verdict.APPROVED and obstacle:
            verdict = Verdict.CANCELLED
            await self._consult(tx, run, step, verdict)
            news = t("approval.blocked", title=title, why=obstacle)
            outcome = t("card.blocked", who=people.named(admin) if admin else "", why=obstacle)
        elif verdict == Verdict.APPROVED:
            news, outcome = None, t("card.under_way")
        else:
            news, outcome = t(f"approval.{verdict}", title=title), None
        if reason := step.payload.get("reason"):
            news = joined([news, t("approval.reason", words=quoted(reason, len(reason)))])
        approval.verdict, approval.decider = verdict, admin
        step.state = StepState.APPROVED if verdict == Verdict.APPROVED else StepState.DECLINED
        step.result, run.state = news, RunState.READY
        await cards.close(tx, approval, outcome)
        await outbox.edit_tagged(tx, cards.askers_tag(approval))
        if news:
            run_log.tell(tx, run, news)
        if verdict == Verdict.EXPIRED:  # An edit makes no sound on a phone.
            notice = t("card.expired_notice", id=approval.id, title=title)
            await people.tell_admins(tx, notice, data_subject=run.person_id)

    async def _consult(self, tx: Tx, run: Run, step: Step, verdict: Verdict) -> Text | None:
        """Run the tool's decision hook. Returns why the call cannot go ahead, if it can't."""
        tool = self.registry.tools.get(step.payload["name"])
        if tool is None:
            return t("approval.tool_gone")
        try:
            async with tx.begin_nested():
                arguments = tool.signature.parse(step.payload["arguments"])
                if tool.decision_hook:
                    context = self.environment.context(run, step, tx)
                    await tool.decision_hook(context, verdict, **arguments)
        except Refused as refusal:
            return refusal.text
        except StoreUnavailable:
            raise
        except Exception:
            log.exception("The decision hook of %s failed.", tool.name)
            return t("approval.hook_failed")
        return None


async def _limit_requests(tx: Tx, run: Run) -> None:
    theirs = Approval.person_id == run.person_id, Approval.expires_at.is_not(None)
    if (await tx.scalar(select(func.count()).where(_PENDING, *theirs)) or 0) >= MAX_OPEN_REQUESTS:
        raise Refused(t("limit.requests", limit=MAX_OPEN_REQUESTS))


async def pending(tx: Tx) -> Sequence[Approval]:
    return (await tx.scalars(select(Approval).where(_PENDING).order_by(Approval.id))).all()


async def under_way(tx: Tx) -> Sequence[Approval]:
    """Those whose remaining work waits for a later try."""
    waiting = select(Run.parent_approval_id).where(Run.wake_at.is_not(None))
    return (await tx.scalars(select(Approval).where(Approval.id.in_(waiting)))).all()
