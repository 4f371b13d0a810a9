"""Reads the agents that ship with the code, which the owner's files extend."""

import json
from dataclasses import dataclass
from functools import cache

from bot.bundled import bundled
from bot.runtime.agents.overrides import Values

FOLDER = "agents"
FIRST_RELEASE = "migrations/agents"
"""This folder has the files that the first release copied whole into each data folder."""


@dataclass(frozen=True)
class ShippedAgent:
    entry: Values
    own: Values

    @property
    def file(self) -> str:
        return str(self.entry["file"]).removeprefix("/agents/")


def index(folder: str = FOLDER) -> Values:
    return dict(json.loads((bundled(folder) / "agents.json").read_bytes()))


@cache
def agents(folder: str = FOLDER) -> dict[str, ShippedAgent]:
    """Return the agents by id. Callers share the values, and so must not change them."""
    found = {}
    for entry in index(folder)["agents"]:
        file = bundled(folder) / entry["file"].removeprefix("/agents/")
        found[entry["id"]] = ShippedAgent(entry, json.loads(file.read_bytes()))
    return found
