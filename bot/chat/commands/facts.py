"""/remember and /memory: what a person wants known in all their private conversations."""

from collections.abc import Sequence

from sqlalchemy import delete, select

from bot.chat import conversations
from bot.chat.context import Visit
from bot.chat.events import Said
from bot.locales import Text, joined, quoted, t
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Fact

MAX_FACTS = 20
MAX_LENGTH = 200
PAGE = 5


async def remember(visit: Visit, words: str) -> None:
    visit.require_privacy()
    assert isinstance(visit.event, Said)
    if not (words := " ".join((words or visit.event.quote or "").split())):
        raise Refused(t("facts.how"))
    if len(words) > MAX_LENGTH:
        raise Refused(t("limit.length", limit=MAX_LENGTH))
    if words not in [fact.text for fact in await _of(visit)]:
        visit.tx.add(Fact(person_id=visit.person.id, text=words))
    if len(await _of(visit)) > MAX_FACTS:
        raise Refused(t("facts.full", limit=MAX_FACTS))
    conversation = await conversations.current(visit)
    conversation.untidy = True
    agent = visit.house.agents.load(conversation.agent)
    listings = await conversations.offered(visit.tx, visit.house, admin=visit.person.is_admin)
    users = [each.text("name") for each in visit.house.agents.sound(listings) if each.remembers]
    if not users:
        raise Refused(t("run.not_open"))
    hint = t("facts.unused", name=agent.text("name"), others=joined(users, ", "))
    unused = None if agent.remembers else hint
    visit.reply(joined([t("facts.kept", words=quoted(words)), unused]))


async def show(visit: Visit, _: str) -> None:
    visit.require_privacy()
    await outbox.revise(visit.tx, _tag(visit))  # Only the newest list has buttons.
    outbox.send(visit.tx, visit.chat, *await _listed(visit, 0), tag=_tag(visit))


async def turn_page(visit: Visit, offset: int, deleted: int = 0) -> None:
    await visit.tx.execute(delete(Fact).filter_by(id=deleted, person_id=visit.person.id))
    newest = max(await outbox.tagged(visit.tx, _tag(visit)), key=lambda message: message.id)
    outbox.rewrite(newest, *await _listed(visit, offset))


async def _listed(visit: Visit, offset: int) -> tuple[Text, Keyboard]:
    if not (facts := await _of(visit)):
        return joined([t("facts.none"), t("facts.how")], " "), ()
    offset = offset if offset < len(facts) else 0
    shown = list(enumerate(facts, start=1))[offset : offset + PAGE]
    lines = [t("facts.line", n=n, day=f.created_at.date(), words=f.text) for n, f in shown]
    bins = [Button(t("facts.delete", n=n), ("facts", offset, fact.id)) for n, fact in shown]
    more = [Button(t("facts.more"), ("facts", offset + PAGE))] if len(facts) > PAGE else []
    return joined([t("facts.head"), *lines]), [bins[:3], bins[3:], more]


async def _of(visit: Visit) -> Sequence[Fact]:
    theirs = select(Fact).filter_by(person_id=visit.person.id).order_by(Fact.id)
    return (await visit.tx.scalars(theirs)).all()


def _tag(visit: Visit) -> str:
    return f"facts:{visit.person.id}"
