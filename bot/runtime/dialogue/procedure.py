"""Leads a conversation through the stages of its agent's `procedure`.

Each turn's stage is stored with its message in the history, and the next stage is computed from
the stored ones. So /undo and /retry step back through a procedure without any code of their own.
"""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from babel import Locale
from sqlalchemy import select

from bot.llm import form
from bot.llm.form import Form
from bot.llm.model import Listener, Message, Model, Request, Sampling
from bot.locales import quoted
from bot.locales.catalogue import ENGLISH
from bot.locales.detection import detect, language_to_answer_in, own_words
from bot.runtime.agents.schema import MAX_STAGE_TURNS, Agent, Script, SpecialCase, Stage
from bot.runtime.intents.texts import shortened
from bot.store.database import Database
from bot.store.outbox import Button
from bot.store.tables import HistoryMessage, Run

SAY = "say"
"""A tap on a button with this action counts as a message that says the button's label."""
MESSAGES = "{messages}"
"""In an instruction, this stands for the user's latest messages. A small model that reviews a
conversation otherwise takes its own words for the user's.
"""
_QUOTED_MESSAGES = 8
_LANGUAGE_SAMPLES = 5
_JUDGED_BYTES = 1500
"""If a message is longer than this, a special case's question quotes only its start and end."""


@dataclass(frozen=True)
class Guidance:
    """Guidance is what the procedure prescribes for one turn."""

    stage: int | None
    """This is the stage's index. It is None for a turn outside the procedure."""
    instruction: str
    form: Form
    buttons: Sequence[Button] = ()
    passed_labels: Sequence[str] = ()
    """This turn reaches the stages that these buttons skip to, so they are now removed."""

    @property
    def fixed_reply(self) -> str | None:
        return None if form.has_slots(self.form) else "".join(map(str, self.form)) or None


@dataclass(frozen=True)
class Alternative:
    """An alternative replaces a turn's usual guidance if the model answers its question yes."""

    question: Request
    guidance: Guidance

    async def applies(self, model: Model, listen: Listener) -> bool:
        return (await model.complete(self.question, listen)).text == "Yes"


async def guidance_for(db: Database, agent: Agent, run: Run) -> tuple[Guidance, list[Alternative]]:
    """Return the turn's usual guidance, and an alternative for each special case."""
    if not (agent.procedure or agent.special_cases):
        return Guidance(None, "", ()), []
    query = (
        select(HistoryMessage.stage, HistoryMessage.text)
        .filter_by(conversation_id=run.conversation_id, role="user")
        .order_by(HistoryMessage.id.desc())
        .limit(MAX_STAGE_TURNS)
    )
    async with db.read() as tx:
        earlier = (await tx.execute(query)).all()
    texts = [run.input_text, *(line.text for line in earlier[:_LANGUAGE_SAMPLES])]
    language = await asyncio.to_thread(_language, texts) or run.chat.language
    said = [quoted(line.text) for line in earlier[:_QUOTED_MESSAGES]][::-1]

    def alternatives(cases: Sequence[SpecialCase], buttons: Sequence[Button]) -> list[Alternative]:
        return [
            Alternative(
                _question(case, run),
                Guidance(None, *_instruction_and_form(case, language, said), buttons),
            )
            for case in cases
        ]

    special = alternatives(agent.special_cases, ())
    if not agent.procedure:
        return Guidance(None, "", ()), special
    last = len(agent.procedure) - 1  # The owner may have removed stages.
    taken = [min(line.stage, last) for line in earlier if line.stage is not None]
    index = _next_stage(agent.procedure, taken, run.input_text)
    stage = agent.procedure[index]
    is_bare_opening = not (earlier or run.quote or run.images or run.steps)
    if is_bare_opening and agent.greeting and len(run.input_text.split()) < stage.min_words:
        return Guidance(None, "", (agent.text_in("greeting", language),)), special
    labels = [each.text_in("button", language) for each in agent.procedure[index + 1 :]]
    buttons = [Button(x, (SAY, run.conversation_id or 0, x)) for x in labels if x][:1]
    special += alternatives(stage.special_cases, buttons)
    reached = agent.procedure[taken[0] + 1 : index + 1] if taken else ()
    passed = [label for each in reached for label in each.labels]
    return Guidance(index, *_instruction_and_form(stage, language, said), buttons, passed), special


def _next_stage(stages: Sequence[Stage], taken: Sequence[int], message: str) -> int:
    """Return the stage of a message, given the stages of the earlier ones, newest first."""
    current = taken[0] if taken else -1
    for index in range(current + 1, len(stages)):
        if _plain(message) in map(_plain, stages[index].labels):
            return index
    turns = len(list(takewhile(lambda each: each == current, taken)))
    stays = taken and (current == len(stages) - 1 or turns < stages[current].turns)
    return current if stays else current + 1


def _question(case: SpecialCase, run: Run) -> Request:
    """Return the request that asks the model whether a message is this special case."""
    message = shortened(run.input_text, _JUDGED_BYTES)
    question = f"Message: {quoted(message, len(message))}\n\n{case.when} Answer Yes or No."
    return Request(
        [Message("user", question)], str(run.chat_id), choices=("Yes", "No"), sampling=Sampling(0)
    )


def _instruction_and_form(script: Script, language: str, said: Sequence[str]) -> tuple[str, Form]:
    """Return a script's instruction and form for a user who writes this language.

    A script that has translations is taken to be in English. One that has none is used as it is.
    """
    instruction = script.text_in("instruction", language).replace(MESSAGES, "\n".join(said))
    shape = form.parse(script.text_in("reply", language))
    if not script.translations or language in (ENGLISH, *script.translations):
        return instruction, shape
    # The form's fixed texts would draw the whole reply into their own language.
    wanted = f"Write all of your reply in {Locale(language).english_name}."
    described = form.as_instruction(shape) if shape else ""
    return "\n".join(filter(None, [instruction, described, wanted])), ()


def _language(texts: Iterable[str]) -> str | None:
    """Return the language of the first text that shows one."""
    for text in texts:
        language = detect(own_words(text))
        # People borrow English phrases, such as job titles, so English must pass a stricter test.
        if language and (language != ENGLISH or language_to_answer_in(text) == ENGLISH):
            return language
    return None


def _plain(text: str) -> str:
    return text.casefold().strip(" .!?\n")
