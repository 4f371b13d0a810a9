"""/language sets the language of the bot's own texts. It does not affect the model's replies."""

from bot.chat.context import HandlerContext
from bot.locales import LANGUAGES, language_of, t
from bot.store.outbox import Button


async def command(ctx: HandlerContext, word: str) -> None:
    names = t("language.name")
    for code in LANGUAGES:
        if word.strip().lower() in (code, names[code].lower()):
            await choose(ctx, code)
            return
    buttons = [Button(names[code], ("language", code)) for code in LANGUAGES]
    ctx.reply(t("language.choose"), [buttons, [Button(t("language.phone"), ("language", ""))]])


async def choose(ctx: HandlerContext, code: str) -> None:
    ctx.person.chose_language = bool(code)
    ctx.person.language = ctx.chat.language = code or language_of(ctx.event.author.language)
    ctx.reply(t("language.chosen"))
