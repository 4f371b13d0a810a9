"""Loads the shipped examples that tell a request for a reminder, a fact or a sum from chat."""

import tomllib
from collections import defaultdict
from functools import cache

from bot.bundled import bundled
from bot.runtime.agents.schema import Agent, Intent

SUM = "sum"
"""Every kind of example but this one and `chat` has the name of a workflow."""


@cache
def agent() -> Agent:
    """Return the agent whose intents are the kinds of request. It serves only the classifier."""
    examples = defaultdict[str, list[str]](list)
    for file in sorted((bundled("agents") / "requests").glob("*.toml")):
        for kind, lines in tomllib.loads(file.read_text(encoding="utf-8")).items():
            examples[kind] += lines.strip().splitlines()
    intents = [Intent(id=x, name=x, description=x, examples=tuple(examples[x])) for x in examples]
    # No agent's file can give this id.
    return Agent.model_construct(id="/requests", name="", file="", prompt="", intents=(*intents,))
