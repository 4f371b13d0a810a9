"""Applies a queued message to the questions that are open in its chat."""

import re
from collections.abc import Sequence

from bot.chat import afterthoughts, turns
from bot.locales import joined, quoted, t
from bot.runtime import lifecycle, run_questions
from bot.runtime.actions import ANYTHING, Attachment
from bot.runtime.dialogue import phrases, said
from bot.runtime.dialogue.said import Said
from bot.runtime.intents import wishes
from bot.runtime.prompt import history
from bot.runtime.steps import QuestionStep
from bot.store.database import Tx
from bot.store.tables import Run, RunState

MAX_REMARKS = 10
MAX_UNRELATED_MESSAGES = 1
"""A question stays open after this many unrelated messages, such as "hold on, I'll look"."""


async def give_answer(tx: Tx, turn: Run, asking: Run) -> None:
    """Give a message to the run that waits for it, and delete the message's own queued run."""
    if lifecycle.is_prompt(asking):
        await _give_to_prompt(tx, turn, asking)
    else:
        question, text, files = run_questions.question_of(asking), turn.input_text, _files(turn)
        # A number that fits the pattern is meant as itself, even if a label has it too.
        may_be_label = not (files or re.search(r"\d", text))
        key = question.key_for(text, in_part=question.expects != ANYTHING) if may_be_label else None
        photo = next((x.ref for x in files if x.kind == "photo" and question.photos), None)
        _keep(asking, "", files)
        await run_questions.answer(tx, asking, key or text, photo)
    await history.discard(tx, turn)


def may_be_afterthought(turn: Run) -> bool:
    """Return whether a message may be about a request, even though no question is open."""
    return bool(_files(turn)) or phrases.takes_back(turn.input_text)


async def take_unasked(tx: Tx, turn_id: int) -> None:
    """Handle a starting turn that fits no question's pattern.

    It may still stand for a button, take something back, or add to a question or a request.
    Otherwise it goes to the agent.
    """
    turn = await tx.get_one(Run, turn_id)
    text, last = turn.input_text, await said.last_step(tx, turn)
    asking = last.run if last and last.is_open_question else None
    if asking and lifecycle.is_prompt(asking):
        asking = None
    if asking:
        is_handled = await _stands_for_button(tx, turn, asking)
    else:
        is_handled = phrases.is_yes(text) and await _asks_again(tx, turn)
    is_own = turn.own_text == text.strip()  # Someone else's words take nothing back.
    if is_handled:
        await history.discard(tx, turn)
    elif is_own and await afterthoughts.takes_something_back(tx, turn, asking):
        turn.workflow, turn.builtin_workflow = said.NEVER_MIND, True
    else:
        await _take_as_remark(tx, turn, asking if last and last.is_recent else None)


async def _take_as_remark(tx: Tx, turn: Run, asking: Run | None) -> None:
    """Store a message with the open question. Files alone are only acknowledged."""
    text, files = turn.input_text, _files(turn)
    said.store(turn, files=files)
    is_late, turn.attachment = bool(turn.attachment), None
    if asking:
        _keep(asking, "" if phrases.is_small_talk(text) else text, files)
    only_files = files and (is_late or not (phrases.has_prose(text) or wishes.numbers(text)))
    if only_files and (asking or await afterthoughts.recent_request(tx, turn)):
        turn.workflow, turn.builtin_workflow = said.ADD_REMARK, True
    elif is_late:  # The question that asked for files has closed.
        await lifecycle.end(tx, turn, RunState.STOPPED, notice=t("run.photo_unused"))
    elif not phrases.is_small_talk(text):
        await _count_unrelated(tx, turn)


async def _stands_for_button(tx: Tx, turn: Run, asking: Run) -> bool:
    """Do what the button would, if the text names one. Return whether the text is dealt with."""
    question, text = run_questions.question_of(asking), turn.input_text
    was_seen = question.asked_at <= turn.start_at - turns.DEBOUNCE
    if was_seen and (key := question.key_for(text, in_part=True)):
        _keep(asking, "", _files(turn))
        await run_questions.answer(tx, asking, key)
        return True
    if question.expects and not question.yes and phrases.is_only(text, "firm_yes", "yes"):
        _keep(asking, "", _files(turn))
        await run_questions.ask_again(tx, asking, t("run.more_than_yes"))
        return True
    # The model would otherwise get the "yes", and might claim that it acted.
    needs_tap = bool(question.yes) or not (question.expects or question.is_offer)
    if is_unclear := needs_tap and phrases.starts_with_yes(text):
        _keep(asking, "", _files(turn))
        run_questions.send_question(tx, asking, t("run.tap_instead"))
    return is_unclear


async def _asks_again(tx: Tx, turn: Run) -> bool:
    """Repeat an earlier question that a "yes" may be meant for. Return whether there is one."""
    for earlier in await said.earlier_runs(tx, turn):
        if earlier.state == RunState.ASKING and run_questions.question_of(earlier).yes:
            await run_questions.ask_again(tx, earlier, t("run.tap_instead"))
            return True
    return False


def _files(turn: Run) -> tuple[Attachment, ...]:
    return (Attachment(**turn.attachment),) if turn.attachment else Said.at_start(turn).files


def _keep(asking: Run, remark: str, files: Sequence[Attachment]) -> None:
    """Store words and files with the open question. Its workflow finds them in `flow.said`."""
    question = run_questions.question_of(asking)
    remarks = (*question.remarks, remark) if remark.strip() else question.remarks
    QuestionStep.update(
        asking.steps[-1],
        remarks=remarks[-MAX_REMARKS:],
        files=(*question.files, *files)[-said.MAX_FILES :],
    )


async def _count_unrelated(tx: Tx, turn: Run) -> None:
    """Count a message that answered no question, and close those that have had too many."""
    for asking in await run_questions.open_questions(tx, turn.chat_id, turn.person_id):
        asking.unrelated_messages += asking.id < turn.id
        if asking.unrelated_messages > MAX_UNRELATED_MESSAGES:
            await lifecycle.end(tx, asking, RunState.STOPPED, notice=t("run.question_dropped"))


async def _give_to_prompt(tx: Tx, turn: Run, prompt: Run) -> None:
    """Answer an admin's prompt. Ask again if the text is invalid, or confirm it if it is late."""
    question, text = run_questions.question_of(prompt), turn.input_text
    if not prompt.person.is_staff:
        await lifecycle.end(tx, prompt, RunState.STOPPED, notice=t("access.admins_only"))
    elif prompt.subject_id is None:  # An earlier release asked without naming the customer.
        await lifecycle.end(tx, prompt, RunState.STOPPED, notice=t("run.changed"))
    elif not re.search(question.expects or "", text):
        run_questions.send_question(tx, prompt, joined([t("prompt.misfit"), question.text], "\n\n"))
    elif question.is_late(turn.sent_at):
        late = t("prompt.late", question=question.text, words=quoted(text, len(text)))
        run_questions.send_question(tx, prompt, late, {text: t("prompt.confirm")})
    else:
        await run_questions.answer(tx, prompt, text)
