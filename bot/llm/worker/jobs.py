"""A job caches a prompt, scores choices, replies, or reads ahead for a reply."""

from collections.abc import Callable
from dataclasses import replace

from bot.llm.cache_files import chat_digest
from bot.llm.model import Completion, Finish, ModelError, Request, Scores, Usage
from bot.llm.worker.form_reply import FormReply
from bot.llm.worker.kv_cache import Sequence
from bot.llm.worker.llama import Floats, LlamaContext
from bot.llm.worker.prompt import Prompt, PromptBuilder
from bot.llm.worker.reply import (
    ChoiceReply,
    ForcedCallReply,
    PromptedCallReply,
    TextReply,
    spaced_choices,
)

JobResult = Completion | Scores | Usage | ModelError
_Reply = TextReply | FormReply | PromptedCallReply | ForcedCallReply | ChoiceReply


class Job:
    """A job that only evaluates prompts into the KV cache. Subclasses also produce output."""

    needs_output = False

    def __init__(self, request: Request, prompts: list[Prompt], end: Callable[[JobResult], None]):
        self.request, self.end = request, end
        self.chat = chat_digest(request.chat)
        self.prompt, *self.later_prompts = prompts
        self.tokens = self.prompt.tokens
        """These are the tokens to evaluate: the prompt, followed by the reply so far."""
        self.sequence: Sequence | None = None
        self.cancelled = False
        self.backlog = 0
        """The backlog is the job's priority, where lower runs first.

        It starts as the number of uncached tokens, and falls by every token that the engine
        evaluates for any job, so a waiting job gains priority.
        """
        self.is_short = False
        """If true, few tokens were uncached, so the job may share a batch with a long prompt."""
        self.prompt_tokens = self.cached_tokens = self.completion_tokens = 0
        self.begun = False
        self.seconds = 0.0
        self.known_logits: Floats | None = None
        """These are the logits that follow `tokens`, if the prompt was read ahead."""

    @property
    def reusable(self) -> list[int]:
        """Return the tokens that may come from a KV cache.

        A cache holds no logits, so a job that needs output evaluates its last token again.
        """
        return self.tokens[:-1] if self.needs_output and self.known_logits is None else self.tokens

    @property
    def kv_length(self) -> int:
        """Return how many of the job's tokens are in its KV cache."""
        return len(self.sequence.tokens) if self.sequence else 0

    @property
    def seconds_left(self) -> float:
        limit = self.request.seconds
        return float("inf") if limit is None else limit - self.seconds

    @property
    def usage(self) -> Usage:
        return Usage(self.prompt_tokens, self.cached_tokens, self.completion_tokens, self.seconds)

    def advance(self, context: LlamaContext, row: int) -> JobResult | Prompt | None:
        """Take the job's next step, once all its tokens are evaluated. The last one is in `row`.

        Return a result to end the job, a prompt to start again from that prompt, or None after
        appending to `tokens`.
        """
        return self.later_prompts.pop(0) if self.later_prompts else self.usage

    def out_of_time(self) -> JobResult:
        return self.usage


class ScoringJob(Job):
    """A job that returns the logit of each choice's first token."""

    needs_output = True

    def __init__(
        self, request: Request, prompt_builder: PromptBuilder, end: Callable[[JobResult], None]
    ):
        super().__init__(request, [prompt_builder.prompt(request)], end)
        vocabulary = prompt_builder.vocabulary
        choices = vocabulary.escape(spaced_choices(request))
        self._first_tokens = [vocabulary.encode(choice)[0] for choice in choices]

    def advance(self, context: LlamaContext, row: int) -> JobResult:
        return Scores(context.logits(row)[self._first_tokens].tolist(), self.usage)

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
        self._reply: _Reply = self._text_reply
        if request.form:
            self._reply = FormReply(request, prompt_builder.vocabulary)
            self.tokens = self.prompt.tokens + self._reply.tokens
            self.completion_tokens = len(self._reply.tokens)
        elif request.choices:
            self._reply = ChoiceReply(request, prompt_builder.vocabulary)
            # No conversation continues such a question, so the next one may overwrite its KV cache.
            self.prompt = replace(self.prompt, stem=self.prompt.shared)
        elif request.must_call:
            self._reply = ForcedCallReply(request, prompt_builder.vocabulary, prompt_builder.syntax)
        elif self.later_prompts:
            self._reply = PromptedCallReply(request, prompt_builder.vocabulary)

    def advance(self, context: LlamaContext, row: int) -> JobResult | Prompt | None:
        reply, before = self._reply, len(self._reply.tokens)
        try:
            reply.advance(self._take_logits(context, row))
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
            finish: Finish = "repetition" if self._text_reply.in_loop else "done"
            return Completion(text, reply.calls, finish, self.usage)
        capped = len(reply.tokens) >= self.request.max_tokens and not self.request.choices
        if capped or len(self.tokens) >= context.size:
            return Completion(text, reply.calls, "length", self.usage)
        return None

    def out_of_time(self) -> JobResult:
        return Completion(self._shown, self._reply.calls, "time", self.usage)

    def _take_logits(self, context: LlamaContext, row: int) -> Floats:
        known, self.known_logits = self.known_logits, None
        return context.logits(row) if known is None else known


class ReadAheadJob(ReplyJob):
    """A job that stops just before a reply's first token, and keeps the logits for that token."""

    def __init__(
        self, request: Request, prompt_builder: PromptBuilder, end: Callable[[JobResult], None]
    ) -> None:
        super().__init__(request, prompt_builder, end, show=lambda text: None)
        # The stem ends before the message. So if the user adds to the message, the longer prompt
        # continues this KV cache, and does not start a second one.
        before = replace(prompt_builder.variants(request)[0], messages=request.messages[:-1])
        stem = min(self.prompt.stem, prompt_builder.opening(before).stem)
        self.prompt = replace(self.prompt, stem=stem)

    def advance(self, context: LlamaContext, row: int) -> JobResult:
        self.known_logits = self._take_logits(context, row)
        return self.usage

    def out_of_time(self) -> JobResult:
        return self.usage


def warming_job(
    request: Request, prompt_builder: PromptBuilder, end: Callable[[JobResult], None]
) -> Job:
    """Return a job that caches as much of the chat's next prompts as the messages determine."""
    if request.messages and request.messages[-1].role == "user":
        return ReadAheadJob(request, prompt_builder, end)
    return Job(request, [*map(prompt_builder.opening, prompt_builder.variants(request))], end)
