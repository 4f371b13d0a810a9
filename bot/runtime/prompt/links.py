"""Stores the pages that a message links to as documents of its conversation.

Only a person's message can name a page. A link in a page, a file or the model's reply is never
opened, so injected text cannot send anything out.
"""

import asyncio
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from sqlalchemy import delete, select

from bot.locales import Text, as_quote, joined, quoted, t
from bot.media import Unreadable, articles, web
from bot.runtime.actions import Reply
from bot.runtime.agents.schema import Agent
from bot.runtime.dialogue import procedure
from bot.store.database import Database, Tx
from bot.store.outbox import Button
from bot.store.tables import Document, HistoryMessage, Run, RunState

MAX_LINKS = 3
MIN_OWN_WORDS = 6
"""A message with fewer words beside its links is not worth an answer without the pages."""
UNOPENED = "You cannot open the link in this message, and do not know what is on its page."
_ENDINGS = "com|org|net|edu|gov|info|io|dev|app|eu|uk|us|ca|au|it|de|at|ch|fr|es|nl|ly|be"
_CANDIDATE = re.compile(
    rf"""(?P<code> ```.*?``` | `[^`\n]+` )
    | (?<![\w@./-]) (?P<link>
        (?i: https?:// | www\. ) [^\s<>"`«»“”„]+
        | (?P<site> (?:[\w-]{{1,63}}\.){{1,5}} (?:{_ENDINGS}) ) (?![\w@-]|\.\w) (/[^\s<>"`«»“”„]*)?
    )""",
    re.VERBOSE | re.DOTALL,
)
_SCHEME = re.compile(r"(?i)https?://")
_BRACKETS = {")": "(", "]": "[", "}": "{"}
_PUNCTUATION = ".,;:!?'’*…"
_MAX_TRIMMED = 20


def find(text: str) -> list[str]:
    """Return the links in a text, each once and with its scheme."""
    return [*dict.fromkeys(link for link, _ in _links(text))]


def without(text: str) -> str:
    """Return the words that a text has beside its links."""
    for _, where in reversed([*_links(text)]):
        text = text[: where.start] + text[where.stop :]
    return text.strip()


def asks_for_summary(text: str) -> bool:
    return bool(re.search(rf"(?i)\b{t.any_word('summary')}(?!\w)", text))


def unopened(run: Run, agent: Agent) -> Text | None:
    """Return the notice for a link that a persona cannot open, and might pretend to have read.

    The bare model stays bare, and an agent with tools may have its own way to open a link.
    """
    is_persona = agent.prompt.strip() and not (agent.links or agent.tools)
    return t("links.off", name=agent.text("name")) if is_persona and find(run.input_text) else None


def _links(text: str) -> Iterator[tuple[str, slice]]:
    """Yield each link with its place. A link in Markdown code is only text.

    A site's bare name, as in "I bought it on example.com", counts only if it is the whole message,
    or if the message asks for a summary.
    """
    found = [each for each in _CANDIDATE.finditer(text) if each["link"]]
    wants_site = found and asks_for_summary(text)
    for each in found:
        typed = _trimmed(each["link"])
        if typed != each["site"] or wants_site or typed == text.strip():
            link = typed if _SCHEME.match(typed) else f"https://{typed}"
            yield link, slice(each.start(), each.start() + len(typed))


def _trimmed(link: str) -> str:
    """Remove the sentence's punctuation. A bracket stays if the link itself opened it."""
    for _ in range(_MAX_TRIMMED):
        last = link[-1]
        is_unopened = last in _BRACKETS and link.count(last) > link.count(_BRACKETS[last])
        if not (last in _PUNCTUATION or is_unopened):
            break
        link = link[:-1]
    return link


@dataclass
class LinkReader:
    db: Database
    fetch: web.Fetch

    async def read(self, run: Run) -> Reply | None:
        """Store the turn's pages. If one cannot be read, return the reply that says so.

        The model does not answer such a turn, because it would describe a page that it never saw.
        """
        assert run.conversation
        links = find(run.input_text) or await self._in_quote(run)
        if len(links) > MAX_LINKS:
            return _refusal(run, t("links.too_many", limit=MAX_LINKS), readable=())
        stored = await self._stored(run) if run.conversation.has_documents else set()
        new = [link for link in links if link not in stored]
        results = await asyncio.gather(*(self._text(link, run) for link in new))
        texts, failures = dict[str, str](), list[Text]()
        for link, result in zip(new, results, strict=True):
            if isinstance(result, Unreadable):
                failures.append(t("links.failed", link=_shown(link), reason=result.text))
            else:
                texts[link] = result
        if failures:
            return _refusal(run, joined(failures), readable={*stored, *texts})
        removed = stored - {*links}  # The person has edited the message.
        if texts or removed:
            await self.db.write_with_retry(partial(_store, seen=run, texts=texts, removed=removed))
            run.conversation.has_documents = True
        return None

    async def _text(self, link: str, run: Run) -> str | Unreadable:
        try:
            return await articles.text_of(await self.fetch(link), run.person_id)
        except Unreadable as error:
            return error

    async def _in_quote(self, run: Run) -> list[str]:
        """Return the links of the message that this one replies to, unless the model wrote them."""
        if not (links := find(run.quote or "")):
            return []
        replies = select(HistoryMessage.text).filter_by(
            conversation_id=run.conversation_id, role="assistant"
        )
        async with self.db.read() as tx:
            written = "\n".join(await tx.scalars(replies))
        return [link for link in links if _SCHEME.sub("", link, 1) not in written]

    async def _stored(self, run: Run) -> set[str]:
        """Return the pages that the turn has already, after /retry, an edit or a restart."""
        its = select(Document.name).filter_by(conversation_id=run.conversation_id, run_id=run.id)
        async with self.db.read() as tx:
            return {name for name in await tx.scalars(its) if _SCHEME.match(name)}


async def _store(tx: Tx, seen: Run, texts: Mapping[str, str], removed: Collection[str]) -> None:
    run = await tx.get(Run, seen.id)
    if not (run and run.conversation and run.state == RunState.READY):
        return  # The run was stopped or erased during the download.
    whose = {"conversation_id": run.conversation.id, "run_id": run.id}
    await tx.execute(delete(Document).filter_by(**whose).where(Document.name.in_(removed)))
    run.conversation.has_documents = True
    tx.add_all(Document(name=x, text=texts[x], person_id=run.person_id, **whose) for x in texts)


def _refusal(run: Run, reason: Text, readable: Collection[str]) -> Reply:
    """Say why the pages were not read, and offer to answer the rest of the message."""
    text = f"{as_quote(run.quote)}\n{run.input_text}" if run.quote else run.input_text
    has_words = len(without(text).split()) >= MIN_OWN_WORDS
    for link, where in reversed([*_links(text)]):
        if link not in readable:
            text = f"{text[: where.start]}`{text[where]}`{text[where.stop :]}"
    button = Button(t("links.answer_without"), (procedure.SAY, run.conversation_id or 0, text))
    offered = [button] if has_words or readable else []
    return Reply(joined([reason, t("links.instead")]), buttons=offered)


def _shown(link: str) -> str:
    return quoted(re.sub(r"//[^/]*@", "//", link, count=1), 100)
