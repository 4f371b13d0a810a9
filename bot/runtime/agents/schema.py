"""Defines the keys that an agent's files may contain."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator
from pydantic_core import PydanticCustomError

from bot.errors import OperatorError
from bot.llm import form
from bot.llm.model import Sampling
from bot.locales import in_each_language

Id = Annotated[str, Field(pattern=r"^[\w.-]+$", max_length=64)]
"""The length is not in the pattern, because pydantic compiles `\\w{1,64}` into megabytes."""
MAX_STAGE_TURNS = 100
HUMAN = "human"
"""This is the id of the intent that asks for a person."""
MEMORY_TRIGGERS = REMEMBER, FORGET = "remember_fact", "forget_fact"
"""Every agent that has `memory` starts these workflows."""


class _Section(BaseModel, frozen=True, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_keys(cls, given: Any) -> Any:
        """Reject an unknown key that resembles a known one, such as `admin_only`.

        Any other unknown key is ignored, because it may belong to another program.
        """
        if not isinstance(given, dict):
            return given
        for key in given.keys() - cls.model_fields.keys():
            for meant in get_close_matches(key.lower(), cls.model_fields, 1, 0.85):
                message = 'is not a known key; did you mean "{meant}"?'
                raise PydanticCustomError("misspelt", message, {"key": key, "meant": meant})
        return {key: value for key, value in given.items() if value is not None}


class _Translated(_Section, frozen=True):
    translations: dict[str, dict[str, str]] = {}

    def text(self, key: str) -> dict[str, str]:
        return in_each_language(lambda language: self.text_in(key, language))

    def text_in(self, key: str, language: str) -> str:
        return self.translations.get(language, {}).get(key, getattr(self, key))


class Caps(_Section, frozen=True):
    steps: int = Field(6, ge=1, le=100)
    seconds: float | None = Field(None, gt=0)
    """A run may work this long. The default is enough to read a full context with no KV cache."""
    tokens: int = Field(1024, ge=1)
    """The model may generate this many tokens in one run."""


class _Sampling(_Section, frozen=True):
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    repeat_penalty: float | None = Field(None, ge=1, le=2)
    seed: int | None = Field(None, ge=0, lt=2**32 - 1)


class Intent(_Translated, frozen=True):
    """An intent is one thing that users ask for.

    If the intent has neither a workflow nor an answer, the model writes the reply.
    """

    id: Id
    name: str = Field(min_length=1)
    description: str
    keyword: str = Field("", pattern=r"^[\w.-]*$", max_length=64)
    """The chat model names the intent with this word, or else with its id."""
    weight: float = Field(1, ge=0.01, le=100)
    """The intent's odds are multiplied by this, so a common intent wins a close decision."""
    examples: tuple[str, ...] = ()
    without: dict[Literal["examples"], tuple[str, ...]] = {}
    workflow: str | None = None
    answer: str | None = None
    search: bool = False
    """If true, a fitting entry of the agent's FAQ is sent in place of the intent's own action."""
    small_talk: bool = False
    """If true, greetings and thanks have this intent, and get the bot's own short reply."""
    workflow_words: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """With `search`, the workflow runs only if a word of the message starts with one of these."""

    @model_validator(mode="after")
    def _consistent_action(self) -> Self:
        if self.workflow and self.answer:
            raise PydanticCustomError("both", "has both a workflow and an answer; keep one")
        return self


class Script(_Translated, frozen=True):
    """A script says how one turn is answered."""

    instruction: str = ""
    """The model reads this after the user's message. The user does not see it."""
    reply: str = ""
    """The reply has this form. The model writes only its slots, such as `{2}` for two sentences."""

    @model_validator(mode="after")
    def _valid_slots(self) -> Self:
        replies = [self.reply, *(each.get("reply", "") for each in self.translations.values())]
        fixed = "".join(x for reply in replies for x in form.parse(reply) if isinstance(x, str))
        if found := re.search(r"\{\s*\d+\s*\}", fixed):
            message = "has the slot {slot}; write a number from 1 to 99, without spaces"
            raise PydanticCustomError("slot", message, {"slot": found[0]})
        return self


class SpecialCase(Script, frozen=True):
    """A special case answers a turn in place of the procedure, which then goes on where it was."""

    when: str = Field(min_length=1)
    """The model is asked this question about each message, and the case applies on a yes."""


class Stage(Script, frozen=True):
    """A stage is one part of a procedure. The last stage goes on for the rest of a conversation."""

    turns: int = Field(1, ge=1, le=MAX_STAGE_TURNS)
    button: str = Field("", max_length=60)
    """Earlier replies have a button with this label, which skips ahead to the stage."""
    min_words: int = Field(0, ge=0)
    """If a conversation's first message is shorter, it gets the agent's greeting."""
    special_cases: tuple[SpecialCase, ...] = Field((), max_length=5)
    """These apply only in this stage, after the agent's own."""

    @property
    def labels(self) -> list[str]:
        translated = (texts.get("button") for texts in self.translations.values())
        return [label for label in (self.button, *translated) if label]


class AgentSummary(_Translated, frozen=True):
    """A summary is an agent's entry in `agents.json`, which is enough to list the agent."""

    id: Id
    extends: str | None = None
    """The shipped agent with this id gives every key that the owner's files leave out."""
    without: dict[Literal["intents", "workflows", "tools"], tuple[str, ...]] = {}
    """These items of the shipped agent's lists are left out."""
    name: str = Field(min_length=1)
    description: str = ""
    file: str
    image: str | None = None
    admins_only: bool = False
    workflows: tuple[str, ...] = ()
    discloses: bool = False
    """If true, a chat's first reply from this agent or its workflows says that it is automatic."""


class Agent(AgentSummary, frozen=True):
    prompt: str
    greeting: str | None = None
    tools: tuple[str, ...] = ()
    answer_from: tuple[str, ...] = ()
    """The result of any of these tools is sent as the reply. If the list is not empty, the model
    only chooses tool calls, and never writes a reply.
    """
    intents: tuple[Intent, ...] = Field((), min_length=2)
    procedure: tuple[Stage, ...] = ()
    special_cases: tuple[SpecialCase, ...] = Field((), max_length=5)
    caps: Caps = Caps()
    sampling: _Sampling = _Sampling()
    character: bool = False
    """If true, `{{char}}` and `{{user}}` are filled in, and the model reads its own greeting."""
    keep_first: int = Field(0, ge=0, le=50)
    """This many opening turns are never compacted. They may hold a character sheet, for example."""
    documents: str | None = None
    """The files in this folder are the agent's FAQ."""
    memory: bool = False
    """If true, the prompt includes the facts that the user saved with /remember."""
    triggers: dict[str, tuple[Annotated[str, Field(pattern=r"\w")], ...]] = {}
    """A message that asks for one of these workflows starts it. Each has phrases that ask."""
    sums: bool = False
    """If true, arithmetic in a message goes to the calculator, and code shows the result."""
    date: bool = False
    """If true, the prompt says what day it is for the user."""
    links: bool = False
    """If true, a link in the user's message is fetched, and read as a document."""

    @property
    def uses_memory(self) -> bool:
        return self.memory and self.generates_replies and bool(self.prompt.strip())

    @property
    def all_triggers(self) -> dict[str, tuple[str, ...]]:
        implied = MEMORY_TRIGGERS if self.uses_memory else ()
        return self.triggers | {name: self.triggers.get(name, ()) for name in implied}

    @property
    def is_desk(self) -> bool:
        """Return whether the agent serves a business's customers, and is not open-ended."""
        return self.discloses or bool(self.workflows)

    @property
    def has_intents(self) -> bool:
        return bool(self.intents)

    @property
    def generates_replies(self) -> bool:
        """Return whether the model writes any of this agent's replies."""
        return not (self.has_intents and all(each.workflow or each.answer for each in self.intents))

    @property
    def keeps_files(self) -> bool:
        """Return whether a user's files go to the agent's workflows, as no model reads them."""
        return not self.generates_replies and any(each.workflow for each in self.intents)

    @property
    def person_intent(self) -> Intent | None:
        return next((each for each in self.intents if each.id == HUMAN and each.workflow), None)

    @property
    def sampler(self) -> Sampling:
        # A tool call must copy names and numbers exactly. Random sampling or a repeat penalty
        # would alter them.
        defaults: dict[str, Any] = {"temperature": 0.0, "repeat_penalty": 1.0} if self.tools else {}
        return Sampling(**defaults | self.sampling.model_dump(exclude_none=True))


class AgentError(OperatorError):
    pass


class NoSuchAgent(AgentError):
    def __init__(self, agent_id: str) -> None:
        super().__init__(f"There is no agent {agent_id!r}.")
        self.agent_id = agent_id


class BrokenAgent(AgentError):
    def __init__(self, file: Path, line: int, problem: str) -> None:
        super().__init__(f"{file.as_posix()}, line {line}: {problem}")


class ToolsNotReady(BrokenAgent):
    """The agent names a tool of an MCP server that has not answered yet. Its file may be right."""
