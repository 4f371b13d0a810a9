"""This module turns a request into the tokens of its prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bot.llm.model import Message, ModelError, Request
from bot.llm.tool_format import call_id, escape_result, prompted_messages, tool_definition
from bot.llm.worker.calls import PROMPTED_SYNTAX, call_turn, native_syntax
from bot.llm.worker.template import Template, Turn, marker
from bot.llm.worker.vocabulary import Vocabulary

_NEXT: Turn = {"role": "user", "content": "\ufdd3"}


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    shared: int
    """This many leading tokens are the system text and tools, which an agent's chats share."""
    stem: int
    """The conversation's next prompt will also start with this many of the tokens."""


class PromptBuilder:
    def __init__(
        self,
        template: str,
        vocabulary: Vocabulary,
        image_tokens: Callable[[str], list[int]] | None = None,
    ) -> None:
        """`image_tokens` returns an image's placeholder tokens. A text-only model has None."""
        self.vocabulary, self._image_tokens = vocabulary, image_tokens
        self._marker = marker()
        """This holds an image's position while the template is rendered."""
        self._template = Template(template, vocabulary)
        self.syntax = native_syntax(self._template) or PROMPTED_SYNTAX

    def tokens(self, request: Request) -> list[int]:
        return self._tokens(request, self._images(request))

    def prompt(self, request: Request) -> Prompt:
        turns, tools = self._turns(request)
        images = self._images(request)
        tokens = self._tokens(request, images)
        shared = self._shared(tokens, turns, tools)
        # The stem ends before the last message's last token, because a tool's result may later be
        # appended to that message.
        last = [{**turn, "content": turn["content"] + _NEXT["content"]} for turn in turns[-1:]]
        stem = common_length(tokens, self._before_next([*turns[:-1], *last], tools, images)) - 1
        return Prompt(tokens, shared, max(stem, shared))

    def variants(self, request: Request) -> list[Request]:
        """Return the versions of a request to try, in order.

        With prompted tool calling, a small model that sees tools often answers only that no tool
        fits. So the first version asks for tool calls, and the second asks for text and has no
        tools.
        """
        if (
            self.syntax is not PROMPTED_SYNTAX
            or not request.tools
            or request.choices
            or request.must_call
        ):
            return [request]
        may_call = not request.prefill and {t.name for t in request.tools} - request.disabled_tools
        return [request, replace(request, tools=())] if may_call else [replace(request, tools=())]

    def opening(self, request: Request) -> Prompt:
        """Return the part of the next prompt that comes before the user's next message."""
        turns, tools = self._turns(request)
        tokens = self._before_next([*turns, _NEXT], tools, self._images(request))
        return Prompt(tokens, self._shared(tokens, turns, tools), len(tokens))

    def _images(self, request: Request) -> list[list[int]]:
        if not (messages := [message for message in request.messages if message.images]):
            return []
        if not self._image_tokens:
            raise ModelError("This model cannot see images: it has no projector.")
        if any(message.role != "user" or message.calls for message in messages):
            raise ModelError("Only a user's message can have images.")
        return [self._image_tokens(image) for message in messages for image in message.images]

    def _tokens(self, request: Request, images: list[list[int]]) -> list[int]:
        text = self._template.render(*self._turns(request))
        if images and (text.count(self._marker) != len(images) or text.endswith(self._marker)):
            raise ModelError("The model's chat template has no place for these images.")
        return self._encode(text + self.vocabulary.escape(request.prefill.rstrip(" ")), images)

    def _encode(self, text: str, images: list[list[int]]) -> list[int]:
        first, *others = text.split(self._marker, len(images))
        tokens = self.vocabulary.encode(first)
        for image, after in zip(images, others, strict=False):
            tokens += image + self.vocabulary.encode(after)
        return tokens

    def _shared(self, tokens: list[int], turns: list[Turn], tools: list[Turn]) -> int:
        system = [turn for turn in turns[:1] if turn["role"] == "system"]
        if not system and not tools:
            return 0
        return common_length(tokens, self._before_next([*system, _NEXT], tools, []))

    def _before_next(
        self, turns: list[Turn], tools: list[Turn], images: list[list[int]]
    ) -> list[int]:
        text = self._template.render(turns, tools)
        return self._encode(text.rpartition(_NEXT["content"])[0], images)

    def _turns(self, request: Request) -> tuple[list[Turn], list[Turn]]:
        """Return the turns and tools for the template. Control tokens in them are escaped."""
        messages = [
            replace(m, content=self._marker * len(m.images) + m.content) if m.images else m
            for m in request.messages
            if m.content or m.role != "system"
        ]
        if self.syntax is PROMPTED_SYNTAX:
            prompted = prompted_messages(messages, request.tools)
            turns = [{"role": message.role, "content": message.content} for message in prompted]
            return self.vocabulary.escape(turns), []
        tools = [tool_definition(tool) for tool in request.tools]
        return self.vocabulary.escape(_native(messages)), self.vocabulary.escape(tools)


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    differences = (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _native(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    unanswered: list[Turn] = []
    for message in messages:
        if message.calls:
            turns.append(call_turn(message.content, message.calls))
            unanswered = [
                {"name": call.name, "tool_call_id": call_id(n)}
                for n, call in enumerate(message.calls)
            ]
        elif message.role == "tool":
            call = unanswered.pop(0) if unanswered else {}
            turns.append({"role": "tool", "content": escape_result(message.content), **call})
        else:
            turns.append({"role": message.role, "content": message.content})
    return turns
