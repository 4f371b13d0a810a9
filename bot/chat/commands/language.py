"""/language sets the language of the bot's own texts. It does not affect the model's replies."""

from babel import Locale

from bot.chat.context import HandlerContext
from bot.locales import language_of, languages, t
from bot.runtime.agents.names import matching
from bot.runtime.tools.definition import Refused
from bot.store import people
from bot.store.outbox import Button, in_rows

BUTTONS_IN_A_ROW = 3


async def command(ctx: HandlerContext, word: str) -> None:
    names = {code: [_name(code, reader) for reader in languages()] for code in languages()}
    if len(found := matching(word, names)) == 1:
        await choose(ctx, found[0])
        return
    buttons = [Button(_name(code, code).capitalize(), ("language", code)) for code in names]
    rows = in_rows(buttons, BUTTONS_IN_A_ROW)
    ctx.reply(t("language.choose"), [*rows, [Button(t("language.phone"), ("language", ""))]])


async def choose(ctx: HandlerContext, code: str) -> None:
    if code and code not in languages():  # The owner has removed the language's file.
        raise Refused(t("tap.stale"))
    ctx.person.chose_language = bool(code)
    ctx.person.language = ctx.chat.language = code or language_of(ctx.event.author.language)
    if not ctx.chat.private and (own := await people.get_private_chat(ctx.tx, ctx.person)):
        own.language = ctx.person.language
    ctx.reply(t("language.chosen", language=_name(code, code)) if code else t("language.automatic"))


def _name(code: str, reader: str) -> str:
    """Return the name that a reader of one language has for another."""
    return Locale(code).get_display_name(reader) or code
