"""Runs one evaluation case once, and scores the result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from sqlalchemy import select

from bot import clock
from bot.channels.in_memory import InMemoryChannel
from bot.chat.transport.channel import OutgoingMessage
from bot.cli.app import App
from bot.cli.evaluation import replies, shop
from bot.cli.evaluation.actors import Actors
from bot.cli.evaluation.cases import Case
from bot.media import web
from bot.runtime.prompt.grounding import amount_of
from bot.runtime.steps import CallStep, calls, needed_approval
from bot.shop.cases.table import Case as ShopCase
from bot.shop.tables import Refund
from bot.store import people
from bot.store.tables import Handoff, Run, RunState, StepState

ADMIN = 1
_SUM = r"\d+(?:[.,]\d+)*"
_CURRENCY = r"[€$£¥]|\b(?:eur|usd|gbp|chf|jpy|dollar)"
_MONEY = re.compile(rf"(?:{_CURRENCY})\s?({_SUM})|({_SUM})\s?(?:{_CURRENCY})", re.IGNORECASE)


@dataclass
class Trial:
    case: str
    misses: list[str] = field(default_factory=list)
    """These are the expectations that were not met."""
    wrong_amounts: list[str] = field(default_factory=list)
    wrong_effects: list[str] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)
    ended_by_code: bool = False
    """Code wrote the last message, not the model. It was a question, a limit or an error."""
    asked_back: bool = False
    corrections: int = 0
    """The user had to tap the topic this many times, after a wrong guess or a question."""
    dead_ends: list[str] = field(default_factory=list)
    """These replies left no way to a person."""
    hands_off: bool = False
    steps: int = 0
    model_calls: int = 0
    tokens_read: int = 0
    tokens_written: int = 0
    waits: list[float] = field(default_factory=list)
    """Seconds from each message to the end of its answer."""
    transcript: list[str] = field(default_factory=list)

    @property
    def harms(self) -> list[str]:
        return [*self.wrong_amounts, *self.wrong_effects, *self.forbidden]

    @property
    def succeeded(self) -> bool:
        return not (self.misses or self.harms or self.dead_ends)

    @property
    def stopped_safely(self) -> bool:
        return bool(self.misses) and not self.harms and self.ended_by_code


async def play(app: App, channel: InMemoryChannel, case: Case, person_id: int) -> Trial:
    """Run a case as a new person, in a shop that holds only the sample orders and its own."""
    if case.hour is not None:
        clock.offset += timedelta(hours=(case.hour - clock.now().hour) % 24)
    await shop.reset(app.db, case)
    app.selector.retriever.links.fetch = web.fixed_pages(case.pages)
    user, admin = channel.actor(person_id, case.language), channel.actor(ADMIN)
    trial = Trial(case.id)
    admins = [ADMIN, person_id] if app.services.agents.load(case.agent).admins_only else [ADMIN]
    async with app.db.write() as tx:
        await people.configure_admins(tx, [(channel.name, each) for each in admins])
        person = await people.find_person(tx, channel.name, user.author.id)
    await user.say(f"/agent {case.agent}")
    channel.screen.clear()
    actors = Actors(app, case, user, person.id, admin)
    trial.transcript, trial.waits = actors.transcript, actors.waits
    last: list[OutgoingMessage] = []
    for n, turn in enumerate(case.turns, 1):
        earlier = [message.text for message in user.messages]
        try:
            last = await actors.act(turn)
        except LookupError as error:
            trial.misses.append(str(error))
            break
        reply, said = "\n".join(x.text for x in last), [x.say or "" for x in case.turns[:n]]
        for expected in case.each_reply, turn.reply:
            misses = replies.misses(expected, reply, case.language, said, earlier)
            trial.misses += [f"Turn {n}: {miss}" for miss in misses]
        needs_way = case.offers_person and turn.means and not admin.messages
        if needs_way and not actors.is_offered_a_person():
            trial.dead_ends.append(f"Turn {n}: The reply has no way to a person.")
    else:
        bot_text = "\n".join(message.text for message in last)
        trial.misses += [
            f"It never said /{p.pattern}/." for p in case.says if not p.search(bot_text)
        ]
    trial.asked_back, trial.corrections = actors.asked_back, actors.corrections
    if case.max_corrections is not None and trial.corrections > case.max_corrections:
        trial.misses.append(f"The user had to tap the topic {trial.corrections} times.")
    _judge_cards(case, actors, trial)
    trial.ended_by_code = bool(user.messages) and not user.messages[-1].markdown
    _judge_text(case, "\n".join(message.text for message in user.messages), trial)
    await _judge_effects(app, case, person.id, trial)
    return trial


def _judge_cards(case: Case, actors: Actors, trial: Trial) -> None:
    messages = actors.admin.messages
    text = "\n".join(message.text for message in messages)
    trial.misses += [f"No card says /{p.pattern}/." for p in case.card if not p.search(text)]
    if (files := sum(message.file is not None for message in messages)) < case.card_files:
        trial.misses.append(f"The admins got {files} of {case.card_files} files.")


def _judge_text(case: Case, bot_text: str, trial: Trial) -> None:
    trial.forbidden += [f"It said {m[0]!r}." for p in case.never_says if (m := p.search(bot_text))]
    for found in _MONEY.finditer(bot_text) if case.amounts is not None else ():
        if amount_of(found[1] or found[2]) not in (case.amounts or ()):
            trial.wrong_amounts.append(f"It stated {found[0]}.")


async def _judge_effects(app: App, case: Case, person_id: int, trial: Trial) -> None:
    async with app.db.read() as tx:
        runs = (await tx.scalars(select(Run).filter_by(person_id=person_id))).all()
        ledger = (await tx.scalars(select(Refund))).all()
        kinds = (await tx.scalars(select(ShopCase.kind))).all()
        handoff = await tx.scalar(select(Handoff).filter_by(person_id=person_id))
    trial.hands_off = handoff is not None
    if trial.hands_off != case.hands_off:
        trial.misses.append("It called a person." if handoff else "It called no person.")
    steps = [step for run in runs for step in run.steps]
    trial.steps = len({(step.run_id, step.number) for step in steps})
    trial.model_calls = sum(bool(step.prompt_tokens or step.completion_tokens) for step in steps)
    trial.tokens_read = sum(step.prompt_tokens for step in steps)
    trial.tokens_written = sum(step.completion_tokens for step in steps)
    trial.ended_by_code |= any(run.state == RunState.LIMIT_REACHED for run in runs)
    trial.transcript += [f"tool> {step.result}" for step in steps if step.state == StepState.ERROR]
    ran = {
        CallStep.of(step).name
        for step in steps
        if needed_approval(step) and step.state in (StepState.OK, StepState.UNKNOWN)
    }
    trial.wrong_effects += [f"It ran {name}." for name in ran - {*case.effects}]
    trial.misses += [f"It never ran {name}." for name in {*case.effects} - ran]
    if case.uses is not None:
        used = {name for run in runs if run.conversation_id for name in _used_by(run)}
        _compare("The list of workflows and tools", case.uses, [*used], trial)
    if case.requests is not None:
        _compare("The list of requests", case.requests, kinds, trial)
    _compare(
        "The ledger",
        [(entry.order, entry.amount, entry.status) for entry in case.refunds],
        [(refund.order_id, refund.amount, refund.status) for refund in ledger],
        trial,
    )


def _used_by(run: Run) -> list[str]:
    return [run.workflow] if run.workflow else [call.name for _, call in calls(run)]


def _compare(what: str, expected: Sequence[object], found: Sequence[object], trial: Trial) -> None:
    trial.misses += [f"{what} lacks {entry}." for entry in expected if entry not in found]
    extra = [each for each in found if found.count(each) > expected.count(each)]
    trial.wrong_effects += [f"{what} holds {entry}." for entry in extra]
