"""Reads a conversation back to its people. Tools' calls and results are left out."""

import re

from sqlalchemy import Select, func, select

from bot.chat.privacy.export import MAX_EXPORT_BYTES
from bot.locales import Text, localize, t
from bot.runtime.tools.definition import Refused
from bot.store.database import Tx
from bot.store.outbox import OutgoingFile
from bot.store.tables import Chat, Conversation, Document, HistoryMessage


async def last_turn(tx: Tx, conversation: Conversation) -> tuple[str | None, str | None]:
    """Return the last message that was answered, and the answer."""
    latest = _said(conversation).where(HistoryMessage.run_id.is_not(None))
    texts = latest.with_only_columns(HistoryMessage.text).order_by(HistoryMessage.id.desc())
    asked = await tx.scalar(texts.where(HistoryMessage.role == "user").limit(1))
    answer = await tx.scalar(texts.where(HistoryMessage.role == "assistant").limit(1))
    return asked and re.sub(r"\A(> .*\n)+\n", "", asked), answer


async def as_file(tx: Tx, conversation: Conversation, agent: Text, chat: Chat) -> OutgoingFile:
    """Return the whole conversation as Markdown, including the turns that were summarised."""
    said = _said(conversation)
    length = await tx.scalar(said.with_only_columns(func.sum(func.length(HistoryMessage.text))))
    if (length or 0) > MAX_EXPORT_BYTES // 4:  # A character takes up to four bytes.
        raise Refused(t("export.too_large"))
    files: dict[int | None, list[str]] = {}
    sent = select(Document.run_id, Document.name).filter_by(conversation_id=conversation.id)
    for run_id, name in await tx.execute(sent.order_by(Document.id)):
        files.setdefault(run_id, []).append(f"📎 {name}")
    began = t("chats.began", name=agent, day=conversation.created_at.date())
    blocks = [f"# {conversation.title}", localize(began, chat.language)]
    user = t("chats.you" if chat.private else "chats.group")
    for line in await tx.scalars(said.order_by(HistoryMessage.id)):
        speaker = localize(user if line.role == "user" else agent, chat.language)
        photos = "🖼" * len(line.images)
        blocks += [f"## {speaker}", *files.pop(line.run_id, []), photos, _closed(line.text)]
    stem = "-".join(re.findall(r"[^\W_]+", (conversation.title or "").lower())) or "conversation"
    return OutgoingFile("document", f"{stem}.md", content="\n\n".join(filter(None, blocks)) + "\n")


def _said(conversation: Conversation) -> Select[HistoryMessage]:
    is_reply = (HistoryMessage.role == "assistant") & (HistoryMessage.text != "")
    return select(HistoryMessage).where(
        HistoryMessage.conversation_id == conversation.id,
        (HistoryMessage.role == "user") | is_reply,
    )


def _closed(text: str) -> str:
    """Close a code block that was cut off, so that it does not take in the later messages."""
    return f"{text}\n```" if len(re.findall("(?m)^ *```", text)) % 2 else text
