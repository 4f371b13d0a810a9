"""Makes a wrong guess cheap: each answer names its topic, and leaves a way out of it."""

from dataclasses import dataclass, replace

from bot.locales import Text, joined, localize, quoted, t
from bot.runtime import steps
from bot.runtime.actions import MAX_BUTTONS, Action, Ask, Decision, Frame, Reply, Say
from bot.runtime.agents.schema import HUMAN, Agent, Intent
from bot.runtime.dialogue import said
from bot.runtime.faq.replies import FOLLOW
from bot.runtime.policies.base import Policy, Wrapper
from bot.runtime.policies.intent import MORE
from bot.runtime.steps import own_steps
from bot.store.database import Database
from bot.store.outbox import Button
from bot.store.tables import Run, StepKind

OTHER_TOPIC = "other_topic"
"""This button action offers other intents for the message of an earlier run."""
PERSON = "/human"
"""A workflow gives this key to a button of its own that leads to a person."""


@dataclass(frozen=True)
class WaysOut(Wrapper[Policy]):
    """This policy frames what another policy says, for an agent that has the intent `human`."""

    agent: Agent
    person: Intent
    db: Database

    async def decide(self, run: Run) -> Decision:
        decision = await self.inner.decide(run)
        return replace(decision, action=await self._framed(run, decision.action))

    async def _framed(self, run: Run, action: Action) -> Action:
        route = steps.route_of(run)
        if route and route.intent == HUMAN:
            return action
        match action:
            case Ask():
                return await self._question(run, action)
            case Say(text):
                return replace(action, text=joined([self._topic(run), text], "\n\n"))
            case Reply(text) if text and not (action.markdown or action.is_small_talk):
                return await self._reply(run, action, text)
        return action

    async def _question(self, run: Run, ask: Ask) -> Ask:
        # A question that gathers files is meant to be asked many times.
        repeats = not ask.photos and await self._repeats(run, ask.text)
        choices = dict(ask.choices)
        if not run.workflow:  # The question's own buttons are topics.
            if repeats and MORE in choices and HUMAN not in choices:
                first = dict([*choices.items()][:1])
                choices = first | {HUMAN: self.person.text("name"), MORE: choices[MORE]}
            return replace(
                ask, choices=choices, frame=Frame(None, t("talk.repeated") if repeats else None, ())
            )
        buttons = self._buttons(run, len(choices), PERSON in choices, repeats=repeats)
        below = self._below(len(choices), PERSON in choices, repeats=repeats)
        return replace(ask, frame=Frame(self._topic(run), below, buttons))

    async def _reply(self, run: Run, reply: Reply, text: Text) -> Reply:
        repeats = await self._repeats(run, text)
        has_person = any(tuple(x.action) == (FOLLOW, run.id, HUMAN) for x in reply.buttons)
        buttons = self._buttons(run, len(reply.buttons), has_person, repeats=repeats)
        below = self._below(len(reply.buttons), has_person, repeats=repeats)
        framed = joined([self._topic(run), text, below], "\n\n")
        return replace(reply, text=framed, buttons=[*reply.buttons, *buttons])

    def _buttons(self, run: Run, own: int, has_person: bool, *, repeats: bool) -> list[Button]:
        """Return the ways out for which a message with this many buttons has room."""
        topic = Button(t("talk.other_topic"), (OTHER_TOPIC, run.id, False))
        person = Button(self.person.text("name"), (FOLLOW, run.id, HUMAN))
        wanted = [topic] if has_person else [person, topic] if repeats else [topic, person]
        room = max(MAX_BUTTONS - own, 0)
        if room == 1 < len(wanted) and not repeats:
            return [Button(t("talk.something_else"), (OTHER_TOPIC, run.id, True))]
        return wanted[:room]

    def _below(self, own: int, has_person: bool, *, repeats: bool) -> Text | None:
        """Return the last line, which says in words what no button has room for."""
        lines = [t("talk.repeated")] if repeats else []
        if own >= MAX_BUTTONS and not has_person:
            lines.append(t("talk.way_out", person=self.person.text("name")))
        return joined(lines, " ") if lines else None

    def _topic(self, run: Run) -> Text | None:
        """Return the line that says what was understood, if the run has not yet said anything."""
        route = steps.route_of(run)
        intent = next((x for x in self.agent.intents if route and x.id == route.intent), None)
        if intent is None or any(map(steps.sent_text, own_steps(run))):
            return None
        if run.next_wish:
            return t("talk.next_wish", name=intent.text("name"), words=quoted(run.next_wish, 120))
        return t("talk.understood", name=intent.text("name")) if run.workflow else None

    async def _repeats(self, run: Run, text: Text) -> bool:
        """Return whether the bot's last message to this person said the same."""
        async with self.db.read() as tx:
            earlier = await said.earlier_runs(tx, run)
        sent = (x for each in (run, *earlier) for x in reversed(each.steps))
        # A question about the topic is no answer, so the answers on both sides of it are compared.
        is_about_topic = steps.route_of(run) is None
        for step in sent:
            was_about_topic = (
                step.kind == StepKind.ASK and steps.QuestionStep.of(step).load_id == ""
            )
            if (words := steps.sent_text(step)) and (is_about_topic or not was_about_topic):
                return f"\n\n{localize(text, run.chat.language)}\n\n" in f"\n\n{words}\n\n"
        return False
