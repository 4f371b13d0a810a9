"""An admin imports a character card by sending it, and confirms after seeing what it gives."""

from dataclasses import dataclass

from bot.chat.authoring import agent_files
from bot.chat.context import Services
from bot.locales import Text, joined, quoted, t
from bot.media import character_card
from bot.runtime.agents import card_import
from bot.runtime.agents.card_import import Character
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow


@dataclass(frozen=True)
class CardPreview:
    name: str
    report: Text
    namesake: str | None


@workflow(admins_only=True)
def import_agent(flow: Flow) -> Text:
    assert flow.file
    return confirm_and_import(flow, flow.file.ref, flow.call(preview_character, ref=flow.file.ref))


def confirm_and_import(flow: Flow, ref: str, preview: CardPreview) -> Text:
    name = quoted(preview.name)
    if preview.namesake:
        question, ways = t("character.exists", name=name), ["replace", "keep_both"]
    else:
        question, ways = t("character.confirm", name=name), ["import"]
    choices = {way: t(f"character.{way}") for way in ways} | {"": t("run.cancel")}
    yes = None if preview.namesake else "import"
    way = flow.choose(joined([question, preview.report], "\n\n"), choices, yes=yes, no="")
    if not way:
        return t("author.left")
    replaces = preview.namesake if way == "replace" else None
    return flow.call(import_character, ref=ref, replaces=replaces)


@tool(read_only=True, timeout=agent_files.FILE_SECONDS)
async def preview_character(ctx: Context, ref: str) -> CardPreview:
    """Say what a character card would give, without importing it."""
    character = await _read(ctx, ref)
    namesake = card_import.namesake(ctx.service(Services).agents, character)
    return CardPreview(character.name, character.report, namesake)


@tool(repeatable=True, timeout=agent_files.FILE_SECONDS)
async def import_character(ctx: Context, ref: str, replaces: str | None) -> Text:
    """Add the character on a card as an agent, or give its texts to an earlier character."""
    character = await _read(ctx, ref)
    async with agent_files.writing(ctx) as agents:
        if replaces:
            card_import.replace(agents, replaces, character, ctx.key)
        agent = replaces or card_import.add(agents, character)
    return joined([agent_files.saved(ctx, agent), card_import.audience(agents, agent)])


async def _read(ctx: Context, ref: str) -> Character:
    async with agent_files.reading(ctx, ref) as data:
        return card_import.character_of(await character_card.read(data, ctx.user.id))
