"""The three things that the engine is asked to do: read, read and look, read and write."""

from collections.abc import Callable

from bot.llm.cache_files import chat_digest
from bot.llm.model import Completion, Embedding, ModelError, Request, Usage
from bot.llm.worker.kv_cache import Sequence
from bot.llm.worker.llama import LlamaContext
from bot.llm.worker.prompt import Prompt, PromptBuilder
from bot.llm.worker.reply import ChoiceReply, ForcedCallReply, PromptedCallReply, TextReply

JobResult = Completion | Embedding | Usage | ModelError


class Job:
    """Reads prompts ahead of need. The other jobs go on from there."""

    needs_output = False

    def __init__(self, request: Request, prompts: list[Prompt], end: Callable[[JobResult], None]):
        self.request, self.end = request, end
        self.chat = chat_digest(request.chat)
        self.prompt, *self.later_prompts = prompts
        self.tokens = self.prompt.tokens
        """All that its sequence should come to hold: the prompt, then the reply so far."""
        self.sequence: Sequence | None = None
        self.cancelled = False
        self.backlog = 0
        """How much there was to read on arrival, less all that the engine has evaluated since."""
        self.is_short = False
        """It had so little to read that it need not wait its turn."""
        self.prompt_tokens = self.cached_tokens = self.completion_tokens = 0
        self.begun = False
        self.seconds = 0.0

    @property
    def reusable(self) -> list[int]:
        """A kept state has no logits, so a job that needs them evaluates its last token."""
        return self.tokens[:-1] if self.needs_output else self.tokens

    @property
    def kv_length(self) -> int:
        return len(self.sequence.tokens) if self.sequence else 0

    @property
    def seconds_left(self) -> float:
        limit = self.request.seconds
        return float("inf") if limit is None else limit - self.seconds

    @property
    def usage(self) -> Usage:
        return Usage(self.prompt_tokens, self.cached_tokens, self.completion_tokens, self.seconds)

    def advance(self, context: LlamaContext, row: int) -> JobResult | Prompt | None:
        """Every token has been evaluated, the last in `row`. End, start anew, or add tokens."""
        return self.later_prompts.pop(0) if self.later_prompts else self.usage

    def out_of_time(self) -> JobResult:
        return self.usage


class EmbeddingJob(Job):
    needs_output = True

    def __init__(
        self, request: Request, prompt_builder: PromptBuilder, end: Callable[[JobResult], None]
    ):
        super().__init__(request, [prompt_builder.prompt(request)], end)

    def advance(self, context: LlamaContext, row: int) -> JobResult:
        return Embedding(context.hidden(row).tolist(), self.usage)

    def out_of_time(self) -> JobResult:
        return ModelError("The model ran out of time while reading.")


class ReplyJob(Job):
    needs_output = True

    def __init__(
        self,
        request: Request,
        prompt_builder: PromptBuilder,
        end: Callable[[JobResult], None],
        show: Callable[[str], None],
    ) -> None:
        prompts = [prompt_builder.prompt(view) for view in prompt_builder.variants(request)]
        super().__init__(request, prompts, end)
        self._show, self._shown = show, ""
        self._text_reply = TextReply(request, prompt_builder.vocabulary, prompt_builder.syntax)
        self._reply: TextReply | PromptedCallReply | ForcedCallReply | ChoiceReply = (
            self._text_reply
        )
        if request.choices:
            self._reply = ChoiceReply(request, prompt_builder.vocabulary)
        elif request.must_call:
            self._reply = ForcedCallReply(request, prompt_builder.vocabulary, prompt_builder.syntax)
        elif self.later_prompts:
            self._reply = PromptedCallReply(request, prompt_builder.vocabulary)

    def advance(self, context: LlamaContext, row: int) -> JobResult | Prompt | None:
        reply, before = self._reply, len(self._reply.tokens)
        try:
            reply.advance(context.logits(row))
        except ModelError as error:
            return error
        self.completion_tokens += len(reply.tokens) - before
        self.tokens = self.prompt.tokens + reply.tokens
        if (text := reply.text) != self._shown:
            self._shown = text
            self._show(text)
        if reply.done and not reply.calls and self.later_prompts:
            self._reply = self._text_reply
            return self.later_prompts.pop(0)
        if reply.done:
            return Completion(text, reply.calls, "done", self.usage)
        capped = len(reply.tokens) >= self.request.max_tokens and not self.request.choices
        if capped or len(self.tokens) >= context.size:
            return Completion(text, reply.calls, "length", self.usage)
        return None

    def out_of_time(self) -> JobResult:
        return Completion(self._reply.text, self._reply.calls, "time", self.usage)
