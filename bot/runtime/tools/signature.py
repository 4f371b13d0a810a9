"""Describes a tool's parameters to the model, and validates its arguments and its result."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from bot.locales import Text
from bot.runtime.plugins.code import PluginCode
from bot.runtime.plugins.runner import call_now
from bot.runtime.tools.context import Context

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Grounded:
    """In `Annotated[...]`: the model must copy this argument from the user or an observation."""

    question: Text | None = None
    """The user is asked this when the model has no value to copy."""


class Signature(Protocol):
    """A signature converts JSON to a tool's arguments, and the tool's result to JSON and back."""

    @property
    def schema(self) -> Mapping[str, Any]: ...

    @property
    def grounded(self) -> Mapping[str, Grounded]: ...

    def parse(self, arguments: Arguments) -> dict[str, Any]:
        """Return the checked arguments, or raise a ValueError that the model can act on."""

    def dump(self, result: Any) -> Any: ...

    def load(self, stored: Any) -> Any: ...


class FunctionSignature:
    """This signature comes from a function's type annotations."""

    def __init__(self, function: Callable[..., Any], code: PluginCode | None) -> None:
        self._code = code
        hints = get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        if bare := [p.name for p in parameters if p.name not in hints]:
            raise TypeError(f"The tool {function.__name__} needs a type for: {', '.join(bare)}.")
        self.takes_context = bool(parameters) and hints[parameters[0].name] is Context
        fields: dict[str, Any] = {
            p.name: (hints[p.name], ... if p.default is p.empty else p.default)
            for p in parameters[self.takes_context :]
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        self._model: type[BaseModel] = create_model(function.__name__, __config__=config, **fields)
        self._result: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))
        self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        del self.schema["title"]
        self.grounded = {name: mark for name in fields for mark in _marks(hints[name])}

    def parse(self, arguments: Arguments) -> dict[str, Any]:
        try:
            validate = partial(self._model.model_validate, arguments)  # It runs any validators.
            return dict(call_now(self._code, validate, (ValidationError,)))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ValueError("; ".join(problems)) from None

    def dump(self, result: Any) -> Any:
        return self._result.dump_python(result, mode="json", fallback=str, warnings=False)

    def load(self, stored: Any) -> Any:
        return self._result.validate_python(stored)


def _marks(hint: object) -> list[Grounded]:
    """Find `Grounded` at any depth of a type, as in `Annotated[str, Grounded()] | None`."""
    if isinstance(hint, Grounded):
        return [hint]
    return [mark for part in get_args(hint) for mark in _marks(part)]


class _Untitled(GenerateJsonSchema):
    """This generator omits titles, which only repeat the names and lengthen the prompt."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
