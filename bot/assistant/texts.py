"""The assistant's texts, which are the catalogue's tables under `[assistant]`."""

from bot.locales import Texts

t = Texts("assistant.")
