"""The step of /setup that fills the FAQ, from a file or by typing."""

import re
from pathlib import Path, PurePath

from bot.api import Context, Flow, Refused, Text, quoted, tool
from bot.chat.context import Services
from bot.chat.faq.editing import add_entry
from bot.locales import joined
from bot.locales import t as common
from bot.media import Unreadable, documents, faq
from bot.runtime.actions import Attachment
from bot.runtime.agents import jsonfile
from bot.runtime.tools.definition import require_admin
from bot.shop.setup.step import SKIP, Step
from bot.shop.texts import t

SHOWN = 3
_TYPE = "/type"


def step(step: Step) -> None:
    if (folder := step.now.faq_folder) is None:
        step.flow.say(step.headed(t("setup.faq_off")))
        return
    known = t("setup.faq_now", count=step.now.faq_entries) if step.now.faq_entries else None
    question, skip = joined([t("setup.ask_faq"), known], "\n\n"), None
    while (sent := step.ask_for_file(question, {_TYPE: t("setup.type_entry")}, skip)) != SKIP:
        try:
            if isinstance(sent, str):
                outcome = add_entry(step.flow, folder)
            else:
                outcome = _add_file(step.flow, folder, sent)
        except Refused as refusal:
            outcome = refusal.text
        question, skip = joined([outcome, t("setup.more_faq")], "\n\n"), common("gather.done")


def _add_file(flow: Flow, folder: str, file: Attachment) -> Text:
    """Show what a file holds before customers get it, since it may be the wrong file."""
    arguments = {"folder": folder, "ref": file.ref, "name": file.name}
    preview = flow.call(preview_faq_file, **arguments, size=file.size)
    buttons = {"add": t("setup.add_file"), SKIP: common("run.cancel")}
    if flow.choose(preview, buttons, yes="add", no=SKIP) == SKIP:
        return t("setup.file_left")
    return flow.call(add_faq_file, **arguments)


@tool(read_only=True, timeout=120)
async def preview_faq_file(ctx: Context, folder: str, ref: str, name: str, size: int) -> Text:
    """Show an admin how a FAQ file is understood, without adding it."""
    _, entries = await _read(ctx, ref, name, size)
    answered = [entry for entry in entries if entry.answer]
    lines: list[Text] = [
        t("setup.file_found", count=len(answered)),
        *(f"• {quoted(entry.text, 200)}" for entry in answered[:SHOWN]),
    ]
    if unanswered := len(entries) - len(answered):
        lines.append(t("setup.file_unanswered", count=unanswered))
    if _path(ctx, folder, name).exists():
        lines.append(t("setup.file_replaces", name=quoted(name, 80)))
    return joined([*lines, "", t("setup.file_public")])


@tool(repeatable=True, timeout=120)
async def add_faq_file(ctx: Context, folder: str, ref: str, name: str) -> Text:
    """Put an admin's file in the FAQ's folder."""
    data, entries = await _read(ctx, ref, name)
    try:
        jsonfile.write_bytes(_path(ctx, folder, name), data)
    except OSError as error:
        raise Refused(t("setup.not_saved", cause=str(error))) from None
    return t("setup.file_added", count=sum(bool(entry.answer) for entry in entries))


async def _read(ctx: Context, ref: str, name: str, size: int = 0) -> tuple[bytes, list[faq.Entry]]:
    require_admin(ctx)
    try:
        documents.check_size(size)
        data = await ctx.fetch(ref)
        return data, await faq.entries_of(name, data)
    except Unreadable as error:
        raise Refused(joined([f"{quoted(name, 60)}:", error.text], " ")) from None
    except OSError:
        raise Refused(t("upload.unfetched")) from None


def _path(ctx: Context, folder: str, name: str) -> Path:
    """Return where the file goes. The sender chose its name, so only a plain part of it is kept."""
    agents, sent = ctx.service(Services).agents, PurePath(name)
    if (inside := agents.inside(folder)) is None:
        raise Refused(t("setup.faq_off"))
    stem = "-".join(re.findall(r"[^\W_]+", sent.stem))[:60] or "faq"
    return agents.path / inside / f"{stem}{sent.suffix.lower()}"
