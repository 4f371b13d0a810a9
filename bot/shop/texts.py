"""The shop's texts, which are the catalogue's tables under `[shop]`."""

from bot.locales import Texts

t = Texts("shop.")
