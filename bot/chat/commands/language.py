"""/language: that of the bot's own texts. A model answers in whichever it is written to."""

from bot.chat.context import Visit
from bot.locales import LANGUAGES, language_of, t
from bot.store.outbox import Button


async def command(visit: Visit, word: str) -> None:
    names = t("language.name")
    for code in LANGUAGES:
        if word.strip().lower() in (code, names[code].lower()):
            await choose(visit, code)
            return
    buttons = [Button(names[code], ("language", code)) for code in LANGUAGES]
    visit.reply(t("language.choose"), [buttons, [Button(t("language.phone"), ("language", ""))]])


async def choose(visit: Visit, code: str) -> None:
    visit.person.chose_language = bool(code)
    visit.person.language = visit.chat.language = code or language_of(visit.event.sender.language)
    visit.reply(t("language.chosen"))
