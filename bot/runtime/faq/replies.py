"""Decides whether an agent with intents answers a message from its FAQ, and writes that reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.locales import Text, clipped, joined, t
from bot.media.faq import Entry
from bot.runtime.actions import MAX_BUTTONS, Reply
from bot.runtime.agents.schema import HUMAN, Agent, Intent
from bot.runtime.dialogue.procedure import SAY
from bot.runtime.faq.index import label_of
from bot.runtime.faq.search import CANDIDATES, FaqSearch, Found, has_question_mark
from bot.store.outbox import Button
from bot.store.tables import Run

FOLLOW = "follow"
"""This button action starts an intent's workflow on the message of an earlier run."""
MAX_LABEL_LENGTH = 60
MAX_GREETING_WORDS = 4
_REFERENCE = re.compile(r"#\w|\d{4}")
"""A message with such a number is probably about one order."""


@dataclass(frozen=True)
class FaqReplies:
    search: FaqSearch
    agent: Agent

    async def reply(self, run: Run, likeliest: Sequence[str], *, confident: bool) -> Reply | None:
        """Return the reply to a message with these likely intents, or None to leave it to them."""
        intents = [each for name in likeliest for each in self.agent.intents if each.id == name]
        if confident and intents[0].search:
            return await self._for_intent(run, intents[0])
        if any(each.search for each in self.agent.intents):
            return await self._for_any_intent(run, intents, confident=confident)
        return None

    async def _for_any_intent(
        self, run: Run, intents: Sequence[Intent], *, confident: bool
    ) -> Reply | None:
        """Return the FAQ's reply to a message that is not clearly of an intent that searches it.

        The classifier knows nothing of the FAQ, so it may take "When would an order arrive?" for
        a question about an order. The reply therefore offers the likeliest intent as a button.
        """
        first = intents[0]
        if not (found := await self._find(run)):
            return None
        has_reference = _REFERENCE.search(run.input_text)
        if has_reference and self._acts(first) and not found.is_own_question:
            return None
        is_close_question = found.is_certain and has_question_mark(run.input_text)
        may_answer = first.search or (not has_reference and (is_close_question or not confident))
        if may_answer and (found.answer or any(each.search for each in intents)):
            found = await self.search.with_opinion(found, run)
        if found.answer and (found.is_own_question or may_answer):
            return self._answer(run, found.answer, [] if first.search else [first])
        if found.is_own_question or (first.search and not _has_workflow_word(first, run)):
            return self._suggest(run, found, [each for each in intents if self._acts(each)][:1])
        return None

    async def _for_intent(self, run: Run, intent: Intent) -> Reply | None:
        """Return the reply for an intent that searches the FAQ, or None to take its own action."""
        found = await self._find(run)
        acts = self._acts(intent)
        if acts and _REFERENCE.search(run.input_text) and not (found and found.is_own_question):
            return None  # The FAQ knows nothing about one order.
        found = found and await self.search.with_opinion(found, run)
        if found and found.answer and acts:
            no_help = Button(t("faq.no_help"), (FOLLOW, run.id, intent.id))
            return Reply(t("faq.answer", words=found.answer.text), buttons=[no_help])
        if found and found.answer:
            return self._answer(run, found.answer, [])
        if _has_workflow_word(intent, run) or not (intent.workflow or intent.answer):
            return None
        person, to_person = self._person(run), self._leads_to_person(intent)
        own = [] if to_person or intent.workflow_words else [intent]
        if found and (reply := self._suggest(run, found, own)):
            return reply
        if intent.answer:
            is_question = has_question_mark(run.input_text)
            if not is_question and len(run.input_text.split()) <= MAX_GREETING_WORDS:
                return None
            admission = t("faq.nothing") if found and person and is_question else None
            text = joined([admission, intent.text("answer")], "\n\n")
            return Reply(text, buttons=person, unanswered=bool(admission) or intent.small_talk)
        if intent.workflow_words or (found and to_person):
            return Reply(t("faq.nothing"), buttons=person, unanswered=True)
        return None

    async def _find(self, run: Run) -> Found | None:
        return await self.search.find(self.agent, run.input_text, run.chat.language)

    def _answer(self, run: Run, entry: Entry, offered: Sequence[Intent]) -> Reply:
        buttons = [*self._follow(run, offered), *self._person(run, t("faq.no_help"))]
        return Reply(t("faq.answer", words=entry.text), buttons=buttons)

    def _suggest(self, run: Run, found: Found, offered: Sequence[Intent]) -> Reply | None:
        """Offer entries as buttons, each of which sends its entry's question as a message."""
        entries = [each for each in found.suggestions if each.question]
        if not entries:
            return None
        is_repeated = len({each.question for each in entries}) < len(entries)
        buttons = [
            Button(
                clipped(label_of(each) if is_repeated else each.question, MAX_LABEL_LENGTH),
                (SAY, run.conversation_id or 0, label_of(each)),
            )
            for each in entries
        ]
        if not found.is_own_question:
            del buttons[CANDIDATES:]
        buttons += [*self._follow(run, offered), *self._person(run)][: MAX_BUTTONS - len(buttons)]
        text = t("run.which_intent" if found.is_own_question else "faq.close")
        return Reply(text, buttons=buttons, unanswered=True)

    def _follow(self, run: Run, intents: Sequence[Intent]) -> list[Button]:
        usable = (each for each in intents if each.workflow and not self._leads_to_person(each))
        return [Button(each.text("name"), (FOLLOW, run.id, each.id)) for each in usable]

    def _person(self, run: Run, label: Text | None = None) -> list[Button]:
        person = self.agent.person_intent
        return [Button(label or person.text("name"), (FOLLOW, run.id, HUMAN))] if person else []

    def _acts(self, intent: Intent) -> bool:
        """Return whether the intent has its own workflow for whatever the FAQ leaves open."""
        return bool(intent.workflow) and not (
            intent.workflow_words or self._leads_to_person(intent)
        )

    def _leads_to_person(self, intent: Intent) -> bool:
        person = self.agent.person_intent
        return person is not None and intent.workflow == person.workflow


def _has_workflow_word(intent: Intent, run: Run) -> bool:
    text = run.input_text.casefold()
    return any(re.search(rf"\b{re.escape(x.casefold())}", text) for x in intent.workflow_words)
