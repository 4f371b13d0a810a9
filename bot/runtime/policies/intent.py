"""The policy of an agent that has intents."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from bot.locales import Text, t
from bot.runtime import steps
from bot.runtime.actions import MAX_BUTTONS, Action, Ask, Decision, Reply, Route, Split
from bot.runtime.agents.schema import Agent
from bot.runtime.dialogue import phrases, said
from bot.runtime.dialogue.said import LastStep
from bot.runtime.faq.replies import FaqReplies
from bot.runtime.intents import wishes
from bot.runtime.intents.classifier import MIN_CONFIDENCE, Classifier, Prediction
from bot.runtime.intents.examples import with_learnt
from bot.runtime.intents.hints import Hint
from bot.runtime.policies.base import ProgressSink, Wrapper
from bot.runtime.policies.model import ModelPolicy
from bot.runtime.steps import QuestionStep
from bot.runtime.tools.registry import ToolRegistry
from bot.store.database import Database
from bot.store.tables import Run

LIKELIEST_INTENTS = 3
OWN_TOPIC = 0.6
"""While a question is open, a statement needs this probability to count as another topic."""
MORE = "/more"
"""This is the key of the button that shows every intent. No intent's id can equal it."""


@dataclass(frozen=True)
class IntentPolicy(Wrapper[ModelPolicy]):
    """This policy finds the user's intent, asking if unsure, and follows the agent's file."""

    agent: Agent
    classifier: Classifier
    registry: ToolRegistry
    progress: ProgressSink
    db: Database
    hints: Sequence[Hint]

    @property
    def _faq(self) -> FaqReplies:
        return FaqReplies(self.inner.retriever.faq, self.agent)

    async def decide(self, run: Run) -> Decision:
        has_words = bool(run.input_text.strip())
        if not (has_words or self.agent.keeps_files):  # Only the model can read the file.
            return await self.inner.decide(run)
        if not (has_words or run.steps):
            common = sorted(self.agent.intents, key=lambda each: -each.weight)
            ask = which_intent(self.agent, [each.id for each in common])
            return Decision(replace(ask, text=t("talk.about_file")))
        if not run.steps:
            return await self._classify(run)
        route = steps.route_of(run)
        chosen = route.intent if route else run.steps[-1].result
        if chosen == MORE:
            return Decision(which_intent(self.agent, []))
        intent = next((intent for intent in self.agent.intents if intent.id == chosen), None)
        if intent is None:
            return Decision(Reply(t("run.changed")))
        if route is None:
            is_in_faq = intent.search and has_words and await self._is_in_faq(run, intent.id)
            return Decision(
                Route(intent.id, None, None) if is_in_faq else self._route(intent.id, None)
            )
        if intent.small_talk and (words := small_talk(run.input_text)):
            return Decision(Reply(words, is_small_talk=True))
        confident = route.confidence is None or route.confidence >= MIN_CONFIDENCE
        if (intent.search or route.confidence) and (
            reply := await self._faq.reply(run, [intent.id, *route.runners_up], confident=confident)
        ):
            return Decision(reply)
        if intent.workflow:  # The FAQ or the agent has changed since the message was routed.
            return Decision(Reply(t("run.changed")))
        if intent.answer:
            return Decision(Reply(intent.text("answer"), unanswered=intent.small_talk))
        return await self.inner.decide(run)

    async def _is_in_faq(self, run: Run, intent_id: str) -> bool:
        async with self.progress.watching(run):
            return await self._faq.reply(run, [intent_id], confident=True) is not None

    async def _classify(self, run: Run) -> Decision:
        text = run.input_text
        if intent_id := self._named_intent(text):
            return Decision(self._route(intent_id, 1.0))
        async with self.db.read() as tx:
            agent, last = await with_learnt(tx, self.agent), await said.last_step(tx, run)
            factors = defaultdict[str, float](lambda: 1)
            for hint in self.hints:
                for intent_id, factor in (await hint(tx, run)).items():
                    factors[intent_id] *= factor
        predict, chat = partial(self.classifier.predict, agent), str(run.chat_id)
        async with self.progress.watching(run):
            if not (run.next_wish or phrases.corrects(text)) and (two := wishes.halves(text)):
                first, second = [await predict(half, chat, {}) for half in (two.first, two.second)]
                if two.are_two_wishes(agent, first, second):
                    return Decision(Split(two.first, two.second))
            prediction = await predict(phrases.wish(text) or text, chat, factors)
            return Decision(await self._act_on(run, prediction, last), prediction.usage)

    async def _act_on(self, run: Run, prediction: Prediction, last: LastStep | None) -> Action:
        best, confidence = prediction.ranked[0]
        if last and (topic := self._topic_remarked_on(run, prediction, last)):
            return Route(topic, said.ADD_REMARK, confidence, builtin=True)
        likeliest = [intent_id for intent_id, _ in prediction.ranked[:LIKELIEST_INTENTS]]
        if phrases.only_declines(run.input_text):
            return which_intent(self.agent, likeliest[1:])
        if await self._faq.reply(run, likeliest, confident=prediction.confident):
            # The next step sends the reply. A hand-off's card offers this route's intents.
            return Route(best, None, confidence, runners_up=likeliest[1:])
        if prediction.confident:
            corrects = phrases.corrects(run.input_text)
            return replace(
                self._route(best, confidence), runners_up=likeliest[1:], corrects=corrects
            )
        return which_intent(self.agent, likeliest)

    def _named_intent(self, text: str) -> str | None:
        """Return the intent of a message that needs no classifier: small talk or "operator"."""
        person = self.agent.person_intent
        if person and (phrases.is_only(text, "person") or text in person.text("name").values()):
            return person.id
        chatty = (each.id for each in self.agent.intents if each.small_talk)
        return next(chatty, None) if phrases.is_small_talk(text) else None

    def _topic_remarked_on(self, run: Run, prediction: Prediction, last: LastStep) -> str | None:
        """Return the topic of the open question or request, if the message only adds to it."""
        route, text = steps.route_of(last.run), run.input_text
        is_asking = last.is_open_question and not QuestionStep.of(last.step).is_offer
        if not (
            route and last.run.workflow and last.is_recent and (is_asking or last.is_open_request)
        ):
            return None
        if phrases.is_question(text) or phrases.corrects(text):
            return None
        best, confidence = prediction.ranked[0]
        if phrases.only_declines(text):
            return route.intent if best != route.intent else None
        intent = next(each for each in self.agent.intents if each.id == best)
        # A detail such as "in size M" looks like a question for the FAQ, or like nothing at all.
        is_unclear = not prediction.confident if intent.search else confidence < OWN_TOPIC
        if wishes.numbers(text) - wishes.numbers(last.run.input_text):
            # Another number may be another matter, unless it is a part of a detail: a postcode.
            is_detail = not prediction.confident and (is_unclear or best == route.intent)
            return route.intent if is_detail and phrases.has_prose(text) else None
        is_aside = is_unclear or (is_asking and intent.small_talk)
        return route.intent if best == route.intent or is_aside else None

    def _route(self, intent_id: str, confidence: float | None) -> Route:
        return route_to(self.agent, self.registry, intent_id, confidence)


def route_to(
    agent: Agent, registry: ToolRegistry, intent_id: str, confidence: float | None
) -> Route:
    name = next(intent.workflow for intent in agent.intents if intent.id == intent_id)
    if name is None:
        return Route(intent_id, None, confidence)
    workflow = registry.workflows[name]
    return Route(intent_id, name, confidence, workflow.private, workflow.builtin)


def which_intent(agent: Agent, likeliest: Sequence[str]) -> Ask:
    """Return the question that offers the likeliest intents, or all of them if none is given."""
    names: dict[str, Text] = {each.id: each.text("name") for each in agent.intents}
    if not likeliest:
        return Ask(t("run.which_intent"), choices=names)
    fits = len(names) <= MAX_BUTTONS
    offered = [*likeliest, *names] if fits else likeliest[: MAX_BUTTONS - 1]
    more = {} if fits else {MORE: t("run.more_intents")}
    return Ask(t("run.which_intent"), choices={each: names[each] for each in offered} | more)


def small_talk(text: str) -> Text | None:
    """Return the short reply to a greeting, to thanks or to an "OK"."""
    if "?" not in text and t.has_word(text, "thanks"):
        return t("talk.welcome")
    if phrases.is_only(text, "greeting", "yes"):
        return t("talk.hello")
    return t("talk.all_right") if phrases.is_small_talk(text) else None
