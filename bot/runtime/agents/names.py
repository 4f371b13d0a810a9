"""Finds agents by the words that a person typed."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from bot.locales import folded


def matching(words: str, names: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the ids of the agents that fit best. `names` has each id's name in every language.

    A whole name or id fits best, then the start of one of its words, then any other part, and
    last a name that is spelt much the same. Case, accents and punctuation do not count.
    """
    if not (wanted := _plain(words)):
        return []
    known = {agent: [_plain(x) for x in (agent, *each)] for agent, each in names.items()}
    part = re.escape(wanted).replace(r"\ ", " ?")
    for pattern in f"^{part}$", rf"\b{part}", part:
        if found := [agent for agent in known if any(re.search(pattern, x) for x in known[agent])]:
            return found
    return [agent for agent in known if get_close_matches(wanted, known[agent], cutoff=0.8)]


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", folded(text)))
