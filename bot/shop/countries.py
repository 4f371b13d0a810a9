"""Reading a country from its ISO 3166 code or its name."""

from babel import Locale

from bot.locales import Text, in_each_language, languages

_OTHER_CODES = {"EL": "GR", "USA": "US", "HOLLAND": "NL", "CZECH REPUBLIC": "CZ"}
_OTHER_CODES |= dict.fromkeys(("UK", "GREAT BRITAIN", "ENGLAND", "SCOTLAND", "WALES"), "GB")
_NOT_COUNTRIES = {"EU", "EZ", "QO", "UN", "XA", "XB", "ZZ"}


def code(written: str) -> str | None:
    """Return the two-letter code for a code, or for a name in one of the bot's languages."""
    wanted = written.strip(" .!").upper().removeprefix("IN ").removeprefix("THE ")
    wanted = _OTHER_CODES.get(wanted, wanted)
    for language in languages():
        for each, name in Locale(language).territories.items():
            if each.isalpha() and each not in _NOT_COUNTRIES and wanted in (each, name.upper()):
                return str(each)
    return None


def name(country: str) -> Text:
    return in_each_language(lambda language: Locale(language).territories.get(country, country))
