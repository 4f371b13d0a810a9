"""Keeps an index of each agent's FAQ up to date, and finds the entries that fit a message."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from bot.llm.encoder import Encoder, Vectors, stack
from bot.llm.encoder.cache import CachedEncoder
from bot.llm.model import ModelError
from bot.locales.catalogue import ENGLISH
from bot.locales.detection import detect
from bot.media import search
from bot.media.faq import Entry
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent, AgentError
from bot.runtime.faq import saved
from bot.runtime.faq.files import FaqFiles
from bot.runtime.faq.index import FaqIndex, Match, texts_of
from bot.runtime.faq.judge import Judge
from bot.store.database import Tx
from bot.store.tables import Run

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 20.0
"""A message waits this long for new entries to be encoded. It then gets only a word search."""
SUGGESTIONS = 3
CANDIDATES = 2
"""This many entries are put to the chat model, or offered as buttons. A third is rarely right."""
OPINION_WEIGHT = 0.5
"""The chat model's opinion adds at most this much to an entry's score, or takes it away."""
ANSWER_WITH_OPINION = 0.25
KEPT_VERDICTS = 1000
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n+")


@dataclass(frozen=True)
class Thresholds:
    """These are scores of the best entry. `benchmarks/faq.py --sweep` shows what each one costs."""

    certain: float
    answer: float
    likely: float
    """A hand-off offers the entry to the admins from this score on. Below it, most are wrong."""
    suggest: float
    runner_up: float
    """Once the best entry is suggested, so is any other with this score."""


BY_MEANING = Thresholds(certain=0.5, answer=0.41, likely=0.32, suggest=0.2, runner_up=0.14)
BY_SPELLING = Thresholds(certain=0.42, answer=0.32, likely=0.32, suggest=0.16, runner_up=0.12)


@dataclass(frozen=True)
class Found:
    answer: Entry | None = None
    suggestions: list[Entry] = field(default_factory=list)
    """These entries may fit, best first. They include the answer."""
    is_likely: bool = False
    is_certain: bool = False
    is_own_question: bool = False
    candidates: tuple[Match, ...] = ()
    """The chat model may be asked about these entries."""


@dataclass
class _Indexed:
    files: list[list[Entry]]
    index: FaqIndex
    vectors: dict[str, Vectors]
    """These are the vectors so far. Each new index of the folder starts with its predecessor's."""
    encoding: asyncio.Lock = field(default_factory=asyncio.Lock)


class FaqSearch:
    def __init__(
        self,
        agents: AgentFolder,
        encoder: Encoder,
        judge: Judge,
        cache: Path,
        saved_entries: saved.SavedEntries | None = None,
    ) -> None:
        self._agents, self._files, self.judge = agents, FaqFiles(agents), judge
        self._saved = saved_entries
        self._encoder, self._cached = encoder, CachedEncoder(encoder, cache / "faq")
        self._indexed: dict[str | None, _Indexed] = {}
        self._verdicts: dict[tuple[int, tuple[Match, ...]], Found] = {}
        self._indexing, self._lagging = asyncio.Lock(), asyncio.Event()
        self.thresholds = BY_SPELLING if encoder.name == "spelling" else BY_MEANING

    async def serve(self) -> NoReturn:
        """Encode every FAQ at start-up, and again whenever a message could not wait for one."""
        while True:
            self._lagging.clear()
            with suppress(AgentError):
                for agent in list(self._agents.valid(self._agents.summaries())):
                    await self.prepare(agent)
            await self._lagging.wait()

    async def prepare(self, agent: Agent) -> None:
        if indexed := await self._current(agent):
            if agent.has_intents and self.thresholds is BY_MEANING:
                self.judge.prepare_soon()
            with suppress(ModelError):  # The next message tries again, and logs the error.
                await self._encode(indexed)

    def agent_of(self, folder: str) -> Agent | None:
        """Return an agent that has this `documents` folder. All such agents share one FAQ."""
        with suppress(AgentError):
            agents = self._agents.valid(self._agents.summaries())
            return next((agent for agent in agents if agent.documents == folder), None)
        return None

    async def files_in(self, folder: str) -> list[list[Entry]]:
        """Return the entries of each file. This takes a while only after a file has changed."""
        agent = self.agent_of(folder)
        return [file.entries for file in await self._files.of(agent)] if agent else []

    async def entries(self, tx: Tx, folder: str) -> list[Entry]:
        """Return all entries that customers can get, as this transaction sees them."""
        files = saved.laid_over(await self.files_in(folder), await saved.rows_of(tx, folder))
        return [entry for file in files for entry in file]

    async def find(self, agent: Agent, message: str, language: str) -> Found | None:
        """Return what fits, or None if there is no FAQ. `language` is the chat's."""
        if not (indexed := await self._current(agent)):
            return None
        detected = await asyncio.to_thread(detect, message)
        languages = [detected or language, language, ENGLISH]
        if own := indexed.index.own_question(message, languages):
            answer = own[0] if len(own) == 1 else None
            return Found(
                answer, own[:SUGGESTIONS], is_likely=True, is_certain=True, is_own_question=True
            )
        if (ranked := await self.rank(agent, message, languages)) is None:
            found = await asyncio.to_thread(_by_words, indexed.index.entries, message)
            return Found(suggestions=found)
        best, least = ranked[0], self.thresholds
        if best.score < least.suggest:
            return Found()
        close = [each for each in ranked[:SUGGESTIONS] if each.score >= least.runner_up]
        return Found(
            best.entry if best.score >= least.answer else None,
            [each.entry for each in close],
            is_likely=best.score >= least.likely,
            is_certain=best.score >= least.certain,
            candidates=tuple(close[:CANDIDATES]) if least is BY_MEANING else (),
        )

    async def with_opinion(self, found: Found, run: Run) -> Found:
        """Let the chat model check a result. Each step of a run gets the same verdict."""
        if not found.candidates:
            return found
        if (key := (run.id, found.candidates)) not in self._verdicts:
            self._verdicts[key] = await self.judged(found, run.input_text, str(run.chat_id))
            if len(self._verdicts) > KEPT_VERDICTS:
                del self._verdicts[next(iter(self._verdicts))]
        return self._verdicts[key]

    async def judged(self, found: Found, message: str, chat: str) -> Found:
        """Ask the chat model about each candidate in turn, and answer with the first that fits."""
        for match in found.candidates:
            opinion = await self.judge.opinion(match.entry.text, message, chat)
            if opinion is None:
                break
            # Even a high score must be open to a veto: "gift cards" is near "birthday cards".
            score = min(match.score, self.thresholds.certain)
            if score + OPINION_WEIGHT * opinion >= ANSWER_WITH_OPINION:
                return replace(found, answer=match.entry)
            found = replace(found, answer=None)
        return found

    async def for_prompt(self, agent: Agent, message: str, language: str) -> list[Entry]:
        """Return entries for a model to answer from. A model can ignore those that do not fit."""
        if not (found := await self.find(agent, message, language)):
            return []
        entries = self._indexed[agent.documents].index.entries
        more = [] if found.is_certain else await asyncio.to_thread(_by_words, entries, message)
        return [*dict.fromkeys([*found.suggestions, *more])][:SUGGESTIONS]

    async def rank(self, agent: Agent, message: str, languages: list[str]) -> list[Match] | None:
        """Return the nearest entries, best first, or None while the encoder cannot help."""
        if not (indexed := await self._current(agent)):
            return None
        parts = [*dict.fromkeys([message, questions_in(message)])]
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._encode(indexed)
            vectors = await self._encoder.encode(parts)
        except (TimeoutError, ModelError) as error:
            log.warning("The FAQ is searched by words: %s", str(error) or "it is still being read.")
            self._lagging.set()
            return None
        rankings = [
            await asyncio.to_thread(indexed.index.rank, part, vector, languages)
            for part, vector in zip(parts, vectors, strict=True)
        ]
        return max(rankings, key=lambda ranked: ranked[0].score)

    async def _current(self, agent: Agent) -> _Indexed | None:
        files = [file.entries for file in await self._files.of(agent)]
        if self._saved and agent.documents:
            files = saved.laid_over(files, await self._saved.of(agent.documents))
        if not files:
            return None
        async with self._indexing:
            known = self._indexed.get(agent.documents)
            if known is None or known.files != files:
                index = await asyncio.to_thread(FaqIndex, files)
                old = known.vectors if known else {}
                kept = {text: old[text] for text in index.texts() if text in old}
                known = self._indexed[agent.documents] = _Indexed(files, index, kept)
            return known

    async def _encode(self, indexed: _Indexed) -> None:
        async with indexed.encoding:
            if indexed.index.has_vectors:
                return
            texts = indexed.index.texts()
            # A saved question may be a customer's own words, so its vectors stay off the disk.
            entries = (x for x in indexed.index.entries if x.source == saved.SOURCE)
            private = {text for entry in entries for text in texts_of(entry)[:2]}
            for text in texts:
                if text not in indexed.vectors:
                    encoder = self._encoder if text in private else self._cached
                    [indexed.vectors[text]] = await encoder.encode([text])
            indexed.index.set_vectors(stack([indexed.vectors[text] for text in texts]))


def has_question_mark(text: str) -> bool:
    return any(mark in text for mark in "?？؟")


def questions_in(message: str) -> str:
    """Return the message without a greeting or a story around its questions."""
    questions = " ".join(x for x in _SENTENCE_END.split(message) if has_question_mark(x))
    return questions if 4 <= len(questions.split()) < len(message.split()) else message


def _by_words(entries: list[Entry], message: str) -> list[Entry]:
    texts = [(str(n), entry.text) for n, entry in enumerate(entries)]
    found = search.search(texts, message, SUGGESTIONS)
    return [*dict.fromkeys(entries[int(passage.source)] for passage in found)]
