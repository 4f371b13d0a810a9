"""The workflow in which an admin writes or changes one FAQ entry, sees it, and saves it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bot.chat import turns
from bot.chat.context import HandlerContext, Services
from bot.chat.faq import drafts
from bot.chat.staff import prompts
from bot.locales import Text, clipped, joined, quoted, t
from bot.runtime.faq import saved
from bot.runtime.faq.index import plain
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, require_admin, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store.database import Tx
from bot.store.tables import Person, SavedEntry

CANCEL, SAVE = "/cancel", "/save"
LIMITS = {"question": drafts.MAX_QUESTION, "answer": drafts.MAX_ANSWER}


@dataclass(frozen=True)
class Draft:
    number: int
    texts: dict[str, str]
    """These are the question and the answer, under the keys of `LIMITS`."""
    personal: list[str] = field(default_factory=list)

    def preview(self) -> Text:
        still_there = [x for x in self.personal if any(x in text for text in self.texts.values())]
        words = ", ".join(map(quoted, still_there))
        warning = t("faq.personal", words=words) if words else None
        return joined([t("faq.preview"), shown(**self.texts), warning], "\n\n")


def shown(question: str, answer: str) -> Text:
    """Return an entry as admins see it, cut to fit one message."""
    asked = clipped(question, drafts.MAX_QUESTION) or "—"
    return t("faq.entry", question=asked, answer=clipped(answer, drafts.MAX_ANSWER))


async def start(ctx: HandlerContext, draft: SavedEntry) -> None:
    """Start the workflow. No other question may stay open, or it could take the entry's text."""
    await prompts.close(ctx)
    await turns.close_questions(ctx)
    await turns.start_workflow(ctx, str(draft.id), workflow=edit_faq, subject_id=draft.person_id)


@workflow(admins_only=True, steps=100)
def edit_faq(flow: Flow) -> Text:
    return _edit(flow, flow.call(read_faq_draft, number=flow.goal))


def add_entry(flow: Flow, folder: str) -> Text:
    """Ask an admin for a new entry, as a part of another workflow. Return what came of it."""
    return _edit(flow, flow.call(new_faq_draft, folder=folder), changeable=["answer"])


def _edit(flow: Flow, draft: Draft, changeable: Iterable[str] = LIMITS) -> Text:
    choices = {SAVE: t("faq.save"), **{x: t(f"faq.change_{x}") for x in changeable}}
    cancel = {CANCEL: t("run.cancel")}
    while True:
        missing = next((part for part in LIMITS if not draft.texts[part]), None)
        choice = missing or flow.choose(draft.preview(), choices | cancel, yes=SAVE, no=CANCEL)
        if choice in LIMITS:
            flow.say(draft.texts[choice])  # A message of its own is easy to copy.
            if (text := flow.ask(t(f"faq.ask_{choice}"), choices=cancel)) == CANCEL:
                return t("faq.left")
            draft = replace(draft, texts=draft.texts | {choice: text.strip()})
        elif choice == CANCEL:
            return t("faq.left")
        else:
            try:
                return flow.call(save_faq_draft, number=draft.number, **draft.texts)
            except Refused as refusal:
                flow.say(refusal.text)


@tool(repeatable=True)
async def new_faq_draft(ctx: Context, folder: str) -> Draft:
    """Start an empty FAQ entry."""
    require_admin(ctx)
    async with ctx.write() as tx:
        return Draft((await drafts.add(tx, folder)).id, dict.fromkeys(LIMITS, ""))


@tool(read_only=True)
async def read_faq_draft(ctx: Context, number: int) -> Draft:
    """Return a FAQ entry that has not been saved yet."""
    require_admin(ctx)
    async with ctx.read() as tx:
        row = await draft_of(tx, number)
        customer = await tx.get(Person, row.person_id) if row.person_id else None
    personal = drafts.personal_words(row, customer) if customer else []
    return Draft(number, {"question": row.question, "answer": row.answer}, personal)


@tool(repeatable=True)
async def save_faq_draft(ctx: Context, number: int, question: str, answer: str) -> Text:
    """Save a FAQ entry, so that customers get it."""
    require_admin(ctx)
    question = " ".join(question.split())
    async with ctx.write() as tx:
        if (row := await tx.get(SavedEntry, number)) is None:
            raise Refused(t("faq.gone"))
        if row.is_draft or (row.question, row.answer) != (question, answer):
            await save(tx, ctx.service(Services), await draft_of(tx, number), question, answer)
    return t("faq.saved")


async def save(tx: Tx, services: Services, draft: SavedEntry, question: str, answer: str) -> None:
    """Publish a draft with these texts, or raise `Refused`."""
    for part, text in ("question", question), ("answer", answer):
        if len(text) > LIMITS[part] and not (draft.replaces and text == getattr(draft, part)):
            raise Refused(t(f"faq.long_{part}", limit=LIMITS[part], length=len(text)))
    entries = await services.faq.entries(tx, draft.folder)
    same = [x for x in entries if (x.topic, plain(x.question)) == (draft.topic, plain(question))]
    if same and all(entry.key != draft.replaces for entry in same):
        raise Refused(t("faq.taken", question=quoted(same[0].question)))
    if question != draft.question:
        draft.person_id = None
    draft.question, draft.answer = question, answer
    await saved.publish(tx, draft)


async def draft_of(tx: Tx, number: int) -> SavedEntry:
    if (row := await tx.get(SavedEntry, number)) is None or not row.is_draft:
        raise Refused(t("faq.gone"))
    return row
