"""Retrieves text from documents for a prompt: all of a short one, and passages of the others."""

import asyncio
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from sqlalchemy import select

from bot.llm.encoder import Encoder
from bot.llm.model import Message, Model, ModelError, Request
from bot.locales import Text, clipped, joined, localize, quoted, t
from bot.media.search import Passage, passages, search
from bot.media.web import Web
from bot.runtime.actions import Read, Reply
from bot.runtime.agents.schema import Agent
from bot.runtime.faq.search import FaqSearch
from bot.runtime.prompt import links
from bot.store.database import Database
from bot.store.tables import Document, Run

log = logging.getLogger(__name__)

PASSAGES = 3
DOCUMENTS_SEARCHED = 10
"""Only this many of a conversation's latest documents are searched."""
RERANKED = 30
"""The encoder reads only this many of the word search's passages, however long a document is."""
RANK_OFFSET = 10
"""A passage scores 1 / (this + its rank) in each ranking, which is reciprocal rank fusion."""
MAX_ENTRY_LENGTH = 1200

Named = tuple[str, str]


class Retriever:
    def __init__(self, db: Database, model: Model, encoder: Encoder, faq: FaqSearch) -> None:
        self._db, self._model, self._encoder, self.faq = db, model, encoder, faq
        self.links = links.LinkReader(db, Web().fetch)

    async def for_turn(self, run: Run, agent: Agent) -> Read | Reply | None:
        """Return what the model reads with the turn, or the reply if a linked page is unread."""
        if agent.links and (refusal := await self.links.read(run)):
            return refusal
        read = await self._read(run, agent)
        if not (notice := links.unopened(run, agent)):
            return read
        read = read or Read("", [], [], None)
        text = f"{read.retrieved_text}\n{links.UNOPENED}".lstrip()
        return replace(read, retrieved_text=text, notice=joined([notice, read.notice]))

    async def _read(self, run: Run, agent: Agent) -> Read | None:
        whole, long = await self._user_documents(run)
        entries = await self.faq.for_prompt(agent, run.input_text, run.chat.language)
        if not (whole or long or entries):
            return None
        question = links.without(run.input_text)
        if wants_summary := links.asks_for_summary(question):
            # The summary is of what came with this message, or else of the latest document.
            long = [x for x in long if x.run_id == run.id] or ([] if whole else long[-1:])
        found = await self._search(long, question) if long and not wants_summary else []
        notice: Text | None = None
        if long and wants_summary:
            found, notice = _beginnings(long), t("files.beginning", name=_names(long))
        elif hits := [each for each in long if each.name in {p.source for p in found}]:
            notice = t("files.searched", name=_names(hits))
        elif new := [each for each in long if each.run_id == run.id]:
            found, notice = _beginnings(new), t("files.beginning", name=_names(new))
        elif "?" in question and (unread := [each for each in long if not each.shown]):
            notice = t("files.not_found", name=_names(unread))
        parts = [*((each.name, each.text) for each in whole), *((p.source, p.text) for p in found)]
        parts += [(each.source, clipped(each.text, MAX_ENTRY_LENGTH)) for each in entries]
        if not (parts or notice):
            return None
        sources = [*dict.fromkeys(name for name, _ in parts)]
        asked = notice if run.input_text.strip() else None
        return Read(_as_data(parts, run.chat.language), sources, [each.id for each in whole], asked)

    async def _search(self, sent: Sequence[Document], question: str) -> list[Passage]:
        """Search by words, and rerank the best passages by meaning. No vector is stored."""
        texts = [(each.name, each.text) for each in sent]
        found = await asyncio.to_thread(search, texts, question, RERANKED)
        if len(found) <= PASSAGES:
            return found
        try:
            vectors = await self._encoder.encode([question, *(each.text for each in found)])
        except ModelError as error:
            log.warning("A document is searched by its words alone: %s", error)
            return found[:PASSAGES]
        by_meaning = np.argsort(np.argsort(-(vectors[1:] @ vectors[0])))
        by_words = np.arange(len(found))
        # Meaning counts double, since every candidate already has some of the question's words.
        scores = 2 / (RANK_OFFSET + by_meaning) + 1 / (RANK_OFFSET + by_words)
        return [found[n] for n in np.argsort(-scores)[:PASSAGES]]

    async def has_documents(self, run: Run) -> bool:
        if not (run.conversation and run.conversation.has_documents):
            return False
        async with self._db.read() as tx:
            theirs = select(Document.id).filter_by(conversation_id=run.conversation_id)
            return await tx.scalar(theirs.limit(1)) is not None

    async def _user_documents(self, run: Run) -> tuple[list[Document], list[Document]]:
        """Return the user's documents to read whole now, and those to search."""
        assert run.conversation
        if not run.conversation.has_documents:
            return [], []
        query = select(Document).filter_by(conversation_id=run.conversation.id)
        query = query.where(Document.run_id <= run.id).order_by(Document.id.desc())
        if not run.conversation.summarised_through:
            query = query.where(~Document.shown)
        async with self._db.read() as tx:
            sent = list(await tx.scalars(query.limit(DOCUMENTS_SEARCHED)))
        whole, long = [], []
        room = (await self._model.info()).context // 2 if sent else 0
        for document in reversed(sent):
            # Tokens average under ten characters, so a longer text cannot fit and is not counted.
            if document.run_id == run.id and len(document.text) < 10 * room:
                size = await self._model.count(Request([Message("user", document.text)]))
                if size <= room:
                    room -= size
                    whole.append(document)
                    continue
            long.append(document)
        return whole, long


def _beginnings(sent: Sequence[Document]) -> list[Passage]:
    each = max(1, PASSAGES // len(sent))
    return [p for document in sent for p in islice(passages(document.name, document.text), each)]


def _names(sent: Sequence[Document]) -> str:
    return ", ".join(quoted(document.name, 60) for document in sent)


def _as_data(parts: Sequence[Named], language: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"(?i)<(?=\s*/?\s*document)", "‹", text)

    framed = [
        f"<document {escaped(quoted(n, 60))}>\n{escaped(text)}\n</document>" for n, text in parts
    ]
    return "\n".join([*framed, localize(t("model.caution"), language)]) if parts else ""
