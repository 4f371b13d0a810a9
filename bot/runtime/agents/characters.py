"""Fills in a character's `{{char}}` and `{{user}}`, and gives the model its opening turn.

The system prompt never has the person's name. Its KV cache is shared by all of an agent's chats,
and /forget does not erase it. The name comes in the opening turn instead.
"""

import re

from bot.llm.model import Message
from bot.locales import quoted
from bot.runtime.agents.schema import Agent

MAX_NAME = 40
_PLACEHOLDER = re.compile(r"(?i)\{\{(char|user)\}\}")


def filled(text: str, char: str, user: str) -> str:
    return _PLACEHOLDER.sub(lambda found: char if found[1].lower() == "char" else user, text)


def prompt(agent: Agent) -> str:
    if not agent.character:
        return agent.prompt
    return filled(re.sub(r"(?im)^\{\{user\}\}:", "User:", agent.prompt), agent.name, "the user")


def greeting(agent: Agent, language: str, person_name: str) -> str:
    text = agent.text_in("greeting", language) or ""
    if not agent.character:
        return text
    return filled(text, agent.text_in("name", language), _short(person_name))


def opening(agent: Agent, language: str, person_name: str | None) -> list[Message]:
    """Return the turn in which the character has greeted the person. A group has no name."""
    said = f"My name is {_short(person_name)}." if person_name else "Begin."
    answer = greeting(agent, language, person_name or "everyone") or "Hello."
    return [Message("user", said), Message("assistant", answer)]


def _short(name: str) -> str:
    return quoted(name, MAX_NAME)[1:-1]
