"""Decides which of an agent's triggers a message asks for.

A fixed phrase decides at once. Otherwise the classifier decides, but only about a message that has
a cue, such as a verb for remembering. So plain chat reaches the model no later.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bot.locales.catalogue import any_of
from bot.runtime import triggers
from bot.runtime.agents.schema import Agent
from bot.runtime.intents import request_examples
from bot.runtime.intents.classifier import Classifier

LIKELY = 0.5
"""From this probability on, the workflow starts. It says what it did, and that can be undone."""
LIKELY_ALONE = 0.9
"""A message's last clause needs this probability, because it is read without its context."""
POSSIBLE = 0.25
"""From this probability on, the model's reply gets a button that starts the workflow."""
POSSIBLE_IF_AGREED = 0.1
"""This lower probability is enough for the button if the reply starts like "Got it"."""


@dataclass(frozen=True)
class Recognition:
    agent: Agent
    recognisers: Mapping[str, triggers.Recogniser]
    classifier: Classifier

    def by_phrase(self, message: str) -> Iterator[str]:
        """Yield the triggers whose phrases the message has, in the agent's order."""
        if not (words := triggers.request_in(message)):
            return
        for name, phrases in self.agent.all_triggers.items():
            has_phrase = phrases and triggers.opening(words, any_of(phrases))
            if has_phrase or (name in self.recognisers and self.recognisers[name].matches(words)):
                yield name

    async def by_meaning(self, message: str) -> str | None:
        words = triggers.request_in(message)
        if name := await self._likeliest(words, self._cued(words), LIKELY):
            return name
        # In "The pasta is on, call me in 9 minutes", the subject can drown out the request.
        *before, last = triggers.CLAUSE_END.split(words.strip())
        return await self._likeliest(last, self._cued(last), LIKELY_ALONE) if before else None

    async def missed(self, message: str, reply: str) -> str | None:
        """Return the trigger that the message may have asked for, although the model answered."""
        words = triggers.request_in(message)
        if words and triggers.opening(reply[:40], triggers.word("agreeing")):
            return await self._likeliest(words, [*self.agent.all_triggers], POSSIBLE_IF_AGREED)
        return await self._likeliest(words, self._cued(words), POSSIBLE)

    async def may_be_sum(self, message: str) -> bool:
        """The model then writes the expression, and can still decline."""
        return bool(await self._likeliest(message, [request_examples.SUM], LIKELY))

    def _cued(self, words: str) -> list[str]:
        known = (self.recognisers[x] for x in self.agent.all_triggers if x in self.recognisers)
        return [x.workflow for x in known if x.has_cue and x.has_cue(words)]

    async def _likeliest(self, words: str, kinds: list[str], at_least: float) -> str | None:
        if not kinds:
            return None
        prediction = await self.classifier.predict(request_examples.agent(), words, chat="")
        return next((x for x, p in prediction.ranked if x in kinds and p >= at_least), None)
