"""Renders a request as a card for the admins. Code writes the card, never the model."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import select

from bot.locales import Text, joined, localize, quoted, t
from bot.runtime.actions import Attachment
from bot.runtime.approvals import limits
from bot.runtime.steps import CallStep, is_restored
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Approval, Chat, Outgoing, Person, Run, Step, Verdict

MAX_DETAILS = 3000
"""An admin must see all that they approve, in one message."""
MAX_MESSAGES, MAX_FILES = 20, 10
"""A waiting request takes no more of its user's messages and files than this."""
SHORTEST_REPEAT = 12
"""A shorter message, such as a size, may occur in a card's details by chance."""
LIST, NEXT = "pending", "next_item"
"""These buttons lead from a card that /pending has opened to the list, and to the next item."""
MESSAGES_SEARCHED = 20
"""A card that this many later messages have pushed up the chat no longer counts as open."""


def attach(
    approval: Approval, words: Sequence[str], files: Sequence[Attachment]
) -> tuple[list[str], list[Attachment]]:
    """Put a user's messages and files on their request's card. Return those that it lacked."""
    details = localize(approval.card["details"] or "", "en")

    def is_shown(message: str) -> bool:
        quote = quoted(message, MAX_DETAILS)
        in_details = (quote[1:-1] if len(message) >= SHORTEST_REPEAT else quote) in details
        return in_details or message in messages_of(approval)

    words = [*words, *(file.words for file in files)]
    refs = {file.ref for file in files_of(approval)}
    new_words = [x for x in dict.fromkeys(map(str.strip, words)) if x and not is_shown(x)]
    new_files = [x for x in dict.fromkeys(files) if x.outgoing and x.ref not in refs]
    approval.card = approval.card | {
        "messages": [*messages_of(approval), *new_words],
        "files": [*approval.card.get("files", ()), *map(asdict, new_files)],
    }
    return new_words, new_files


def messages_of(approval: Approval) -> list[str]:
    return list(approval.card.get("messages", ()))


def files_of(approval: Approval) -> list[Attachment]:
    photos = [Attachment("photo", ref) for ref in approval.card["photos"]]
    return [*photos, *(Attachment(**file) for file in approval.card.get("files", ()))]


async def send_files(
    tx: Tx, approval: Approval, files: Sequence[Attachment], chat: Chat | None = None
) -> None:
    for file in files:
        caption, person_id = t(f"card.{file.kind}", id=approval.id), approval.person.id
        await people.tell_admins(tx, caption, file=file.outgoing, chat=chat, data_subject=person_id)


async def show(
    tx: Tx, approval: Approval, chat: Chat | None = None, lead: Text | None = None
) -> None:
    """Send the card to this chat, or by default to every chat that gets cards."""
    data_subject = approval.person.id
    await send_files(tx, approval, files_of(approval), chat)
    text = joined([lead, await open_text(tx, approval)])
    for each in [chat] if chat else await people.admin_chats(tx):
        # A task follows an approval, which may have been given in /pending.
        keys = [*buttons(approval), *([] if approval.is_request else await next_button(tx, each))]
        await people.tell_admins(
            tx, text, keys, tag=tag(approval), chat=each, data_subject=data_subject
        )


async def opened_card(tx: Tx, chat: Chat) -> Outgoing | None:
    """Return the message in which /pending shows this chat a card, if there is one."""
    kept = select(Outgoing).filter_by(chat_id=chat.id, deleted=False).order_by(Outgoing.id.desc())
    latest = await tx.scalars(kept.limit(MESSAGES_SEARCHED))
    return next(filter(is_opened_card, latest), None)


def is_opened_card(message: Outgoing) -> bool:
    """Return whether /pending shows a card in this message. Others have only a copy of Next."""
    return all(outbox.find_button(message, action) for action in (LIST, NEXT))


async def next_button(tx: Tx, chat: Chat) -> Keyboard:
    """Return the open card's Next button, for a message that will push that card off the screen."""
    card = await opened_card(tx, chat)
    button = outbox.find_button(card, NEXT) if card else None
    return [[button]] if button else []


async def update(tx: Tx, approval: Approval) -> None:
    await outbox.edit_tagged(tx, tag(approval), await open_text(tx, approval), buttons(approval))


async def close(tx: Tx, approval: Approval, outcome: Text | None = None) -> None:
    """Make every copy of the card show who decided, and what came of it."""
    await outbox.edit_tagged(tx, tag(approval), closed_text(approval, outcome))


def closed_text(approval: Approval, outcome: Text | None) -> Text:
    return joined([_text(approval), "", _verdict(approval), outcome])


def buttons(approval: Approval) -> Keyboard:
    amendment = approval.card["amendment"]
    amend = [Button(amendment["label"], ("amend", approval.id))] if amendment else []
    write = [Button(t("card.write"), ("write", approval.person.id))]
    if choices := approval.card["choices"]:
        rows = [[Button(label, ("choose", approval.id, key))] for key, label in choices.items()]
        if key := approval.card.get("explained_choice"):
            label = t("approval.explain_choice", label=choices[key])
            rows.append([Button(label, ("explain", approval.id))])
        return [*rows, [*amend, *write]]
    approve = Button(t("approval.approve"), ("decide", approval.id, Verdict.APPROVED), "success")
    reject = Button(t("approval.reject"), ("decide", approval.id, Verdict.REJECTED), "danger")
    explain = Button(t("approval.explain"), ("explain", approval.id))
    if amendment and amendment.get("required"):
        return [[*amend, reject], [explain], write]
    return [[approve, reject], [*amend, explain], write]


def _verdict(approval: Approval) -> Text:
    who = people.named(approval.decider) if approval.decider else ""
    call = CallStep.of(approval.step)
    reason = t("approval.reason", words=quoted(call.reason, 500)) if call.reason else None
    if approval.verdict != Verdict.APPROVED:
        return joined([t(f"card.{approval.verdict}", who=who), reason])
    if call.amendment:
        return joined([t("card.amended", who=who, words=quoted(call.amendment)), reason])
    if choices := approval.card["choices"]:
        return joined([t("card.chosen", label=choices[call.arguments["choice"]], who=who), reason])
    return t("card.approved", who=who) if who else t("card.automatic")


async def open_text(tx: Tx, approval: Approval) -> Text:
    """Return an undecided card's text, with a warning if its run or parent run was restored."""
    run_id = approval.step.run_id
    followed = (
        select(Approval.step_id)
        .join(Run, Run.parent_approval_id == Approval.id)
        .where(Run.id == run_id)
    )
    steps = select(Step).where((Step.run_id == run_id) | Step.id.in_(followed))
    restored = any(map(is_restored, await tx.scalars(steps)))
    warning = t("card.restored") if restored else None
    who = await limits.who_can_approve(tx, approval)
    return joined([_text(approval), warning, who, await taken_line(tx, approval.taken_by)])


async def taken_line(tx: Tx, person_id: int | None) -> Text | None:
    taker = await tx.get(Person, person_id) if person_id else None
    return t("card.taken", who=people.named(taker)) if taker else None


def _text(approval: Approval) -> Text:
    kind = "task" if approval.card["choices"] else "head"
    head = t(f"card.{kind}", id=approval.id, title=approval.card["title"])
    sender = t("card.from", who=people.named(approval.person))
    urgent = t("card.urgent") if is_urgent(approval) else None
    return joined([head, urgent, sender, *_sent_by_user(approval), approval.card["details"]])


def _sent_by_user(approval: Approval) -> list[Text]:
    """Return the lines for the user's messages, which share `MAX_DETAILS` characters, and files."""
    messages, files = messages_of(approval), approval.card.get("files")
    limit = MAX_DETAILS if sum(map(len, messages)) <= MAX_DETAILS else MAX_DETAILS // len(messages)
    words = "\n".join(quoted(message, limit) for message in messages)
    return [
        *([t("card.wrote", words=words)] if messages else []),
        *([t("card.files", count=len(files))] if files else []),
    ]


def is_urgent(approval: Approval) -> bool:
    """Return whether the request is urgent and still waits. Older cards lack the key."""
    return approval.verdict == Verdict.PENDING and bool(approval.card.get("urgent"))


def tag(approval: Approval) -> str:
    return f"card:{approval.id}"


def requester_tag(approval: Approval) -> str:
    """Return the tag of the user's message that has the button that withdraws the request."""
    return f"request:{approval.id}"
