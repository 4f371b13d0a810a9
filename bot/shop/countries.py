"""Reading a country from its ISO 3166 code or its name."""

import re

from bot.locales import Text, folded, in_each_language, languages
from bot.locales.catalogue import locale_of

_OTHER_CODES = {"EL": "GR", "USA": "US", "HOLLAND": "NL", "CZECH REPUBLIC": "CZ"}
_OTHER_CODES |= dict.fromkeys(("UK", "GREAT BRITAIN", "ENGLAND", "SCOTLAND", "WALES"), "GB")
_LEAD = re.compile(r"^(?:(?:IN|THE|DER|DIE|EN|AUX?|LA|LE|EM|NO|NA) )+")
"""These words stand before a country in an answer such as "en France"."""
_NOT_COUNTRIES = {"EU", "EZ", "QO", "UN", "XA", "XB", "ZZ"}


def code(written: str) -> str | None:
    """Return the two-letter code for a code, or for a name in one of the bot's languages."""
    whole = _plain(written)
    for wanted in whole, _LEAD.sub("", whole):
        wanted = _OTHER_CODES.get(wanted, wanted)
        for language in languages():
            for each, name in locale_of(language).territories.items():
                if each.isalpha() and each not in _NOT_COUNTRIES and wanted in (each, _plain(name)):
                    return str(each)
    return None


def _plain(name: str) -> str:
    return folded(name).replace("-", " ").strip(" .!").upper()


def name(country: str) -> Text:
    return in_each_language(lambda language: locale_of(language).territories.get(country, country))
