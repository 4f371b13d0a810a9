"""Reads the WhatsApp settings."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from bot.environment import Environment, checked_address, checked_secret
from bot.errors import OperatorError

API_VERSION = "v26.0"


class Settings(Environment):
    whatsapp_token: SecretStr | None = None
    whatsapp_phone_id: str | None = None
    whatsapp_secret: SecretStr | None = None
    whatsapp_verify: SecretStr | None = None
    whatsapp_url: str = "https://graph.facebook.com"
    whatsapp_template: str | None = None
    whatsapp_template_languages: str = "en"


@dataclass(frozen=True)
class Account:
    url: str
    """The API's root, with its version."""
    phone_id: str
    token: str = field(repr=False)
    app_secret: str = field(repr=False)
    verify_token: str = field(repr=False)
    template: str | None
    template_languages: tuple[str, ...]

    def template_language(self, language: str) -> str:
        """Return the template's code for a chat's language, such as `en_US`, or else its first."""
        codes = self.template_languages
        return next((code for code in codes if code.partition("_")[0] == language), codes[0])


def load(home: Path) -> Account | None:
    """Return None if WhatsApp is off. Raise `OperatorError` if its settings are incomplete."""
    given = Settings.read(home)
    secrets = given.whatsapp_token, given.whatsapp_secret, given.whatsapp_verify
    if not (any(secrets) or given.whatsapp_phone_id):
        return None
    url = checked_address("WHATSAPP_URL", given.whatsapp_url)
    languages = given.whatsapp_template_languages.replace("-", "_")
    return Account(
        url=url if re.search(r"/v\d+\.\d+$", url) else f"{url}/{API_VERSION}",
        token=checked_secret("WHATSAPP_TOKEN", given.whatsapp_token),
        phone_id=_matching(
            "PHONE_ID", given.whatsapp_phone_id, r"\w+", "the number's id, and not the number"
        ),
        app_secret=checked_secret("WHATSAPP_SECRET", given.whatsapp_secret),
        verify_token=checked_secret("WHATSAPP_VERIFY", given.whatsapp_verify),
        template=given.whatsapp_template
        and _matching("TEMPLATE", given.whatsapp_template, "[a-z0-9_]+", "a name like order_news"),
        template_languages=tuple(
            _matching("TEMPLATE_LANGUAGES", code, "[a-z]{2,3}(_[A-Z]{2,3})?", "like en_US,it")
            for code in re.findall(r"[^\s,;]+", languages) or [""]
        ),
    )


def _matching(name: str, value: str | None, pattern: str, expected: str) -> str:
    if not (value and re.fullmatch(pattern, value, re.ASCII)):
        raise OperatorError(f"SPORTELLO_WHATSAPP_{name} must be {expected}.")
    return value
