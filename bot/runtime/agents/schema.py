"""What an agent's files may say."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator
from pydantic_core import PydanticCustomError

from bot.errors import OperatorError
from bot.llm.model import Sampling
from bot.locales import LANGUAGES

Id = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class _Section(BaseModel, frozen=True, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_keys(cls, given: Any) -> Any:
        """Other programs' keys are let be, but `admin_only` must not pass in silence."""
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
        own = getattr(self, key)
        return {
            language: self.translations.get(language, {}).get(key, own) for language in LANGUAGES
        }


class Caps(_Section, frozen=True):
    steps: int = Field(6, ge=1, le=100)
    seconds: float | None = Field(None, gt=0)
    """By default, enough for a cold read of a full context."""
    tokens: int = Field(1024, ge=1)
    """Written by the model."""


class _Sampling(_Section, frozen=True):
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    repeat_penalty: float | None = Field(None, ge=1, le=2)
    seed: int | None = Field(None, ge=0, lt=2**32 - 1)


class Intent(_Translated, frozen=True):
    """Something that people want. With neither workflow nor answer, the model replies."""

    id: Id
    name: str = Field(min_length=1)
    description: str
    examples: tuple[str, ...] = ()
    workflow: str | None = None
    answer: str | None = None
    search: bool = False
    """A fitting passage of the agent's documents comes before `answer`."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.workflow and self.answer:
            raise PydanticCustomError("both", "has both a workflow and an answer; keep one")
        if self.search and not self.answer:
            raise PydanticCustomError("search", "needs an answer, for when nothing is found")
        return self


class AgentSummary(_Translated, frozen=True):
    """An agent's entry in agents.json: all that is needed to offer it."""

    id: Id
    name: str = Field(min_length=1)
    description: str = ""
    file: str
    image: str | None = None
    admins_only: bool = False
    workflows: tuple[str, ...] = ()


class Agent(AgentSummary, frozen=True):
    prompt: str
    greeting: str | None = None
    tools: tuple[str, ...] = ()
    answer_from: tuple[str, ...] = ()
    """Tools whose result is the reply. With any, the model only ever chooses calls."""
    intents: tuple[Intent, ...] = Field((), min_length=2)
    caps: Caps = Caps()
    sampling: _Sampling = _Sampling()
    keep_first: int = Field(0, ge=0, le=50)
    """Turns at a conversation's start that stay word for word, such as a character sheet."""
    documents: str | None = None
    """A folder, which is searched at each turn."""
    memory: bool = False
    """It is told what the person asked to have remembered."""

    @property
    def uses_memory(self) -> bool:
        return self.memory and self.generates_replies and bool(self.prompt.strip())

    @property
    def has_intents(self) -> bool:
        return bool(self.intents)

    @property
    def generates_replies(self) -> bool:
        """Whether the model ever writes its replies."""
        return not (self.has_intents and all(each.workflow or each.answer for each in self.intents))

    @property
    def sampler(self) -> Sampling:
        # A call copies names and numbers, which chance and a penalty on repeats would bend.
        usual: dict[str, Any] = {"temperature": 0.0, "repeat_penalty": 1.0} if self.tools else {}
        return Sampling(**usual | self.sampling.model_dump(exclude_none=True))


class AgentError(OperatorError):
    pass


class NoSuchAgent(AgentError):
    def __init__(self, agent_id: str) -> None:
        super().__init__(f"There is no agent {agent_id!r}.")
        self.agent_id = agent_id


class BrokenAgent(AgentError):
    def __init__(self, file: Path, line: int, problem: str) -> None:
        super().__init__(f"{file.as_posix()}, line {line}: {problem}")
