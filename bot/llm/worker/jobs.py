"""The three things that the engine is asked to do: read, read and look, read and write."""

from collections.abc import Callable

from bot.llm.forgetting import chat_digest
from bot.llm.model import Completion, Embedding, ModelError, Request, Usage
from bot.llm.worker.llama import Context
from bot.llm.worker.prompt import Prompt, Prompter
from bot.llm.worker.reply import Calls, Choice, ForcedCalls, Words
from bot.llm.worker.states import Sequence

Outcome = Completion | Embedding | Usage | ModelError


class Job:
    """Reads prompts ahead of need. The other jobs go on from there."""

    needs_output = False

    def __init__(self, request: Request, prompts: list[Prompt], end: Callable[[Outcome], None]):
        self.request, self.end = request, end
        self.chat = chat_digest(request.chat)
        self.prompt, *self.later_prompts = prompts
        self.tokens = self.prompt.tokens
        """All that its sequence should come to hold: the prompt, then the reply so far."""
        self.sequence: Sequence | None = None
        self.cancelled = False
        self.backlog = 0
        """How much there was to read on arrival, less all that the engine has evaluated since."""
        self.brief = False
        """It had so little to read that it need not wait its turn."""
        self.read = self.reused = self.written = 0
        self.begun = False
        self.seconds = 0.0

    @property
    def reusable(self) -> list[int]:
        """A kept state has no logits, so a job that needs them evaluates its last token."""
        return self.tokens[:-1] if self.needs_output else self.tokens

    @property
    def held(self) -> int:
        return len(self.sequence.tokens) if self.sequence else 0

    @property
    def seconds_left(self) -> float:
        limit = self.request.seconds
        return float("inf") if limit is None else limit - self.seconds

    @property
    def usage(self) -> Usage:
        return Usage(self.read, self.reused, self.written, self.seconds)

    def advance(self, context: Context, row: int) -> Outcome | Prompt | None:
        """Every token has been evaluated, the last in `row`. End, start anew, or add tokens."""
        return self.later_prompts.pop(0) if self.later_prompts else self.usage

    def out_of_time(self) -> Outcome:
        return self.usage


class ProbeJob(Job):
    needs_output = True

    def __init__(self, request: Request, prompter: Prompter, end: Callable[[Outcome], None]):
        super().__init__(request, [prompter.prompt(request)], end)

    def advance(self, context: Context, row: int) -> Outcome:
        return Embedding(context.hidden(row).tolist(), self.usage)

    def out_of_time(self) -> Outcome:
        return ModelError("The model ran out of time while reading.")


class ReplyJob(Job):
    needs_output = True

    def __init__(
        self,
        request: Request,
        prompter: Prompter,
        end: Callable[[Outcome], None],
        show: Callable[[str], None],
    ) -> None:
        prompts = [prompter.prompt(view) for view in prompter.views(request)]
        super().__init__(request, prompts, end)
        self._show, self._shown = show, ""
        self._words = Words(request, prompter.vocabulary, prompter.syntax)
        self._reply: Words | Calls | ForcedCalls | Choice = self._words
        if request.choices:
            self._reply = Choice(request, prompter.vocabulary)
        elif request.must_call:
            self._reply = ForcedCalls(request, prompter.vocabulary, prompter.syntax)
        elif self.later_prompts:
            self._reply = Calls(request, prompter.vocabulary)

    def advance(self, context: Context, row: int) -> Outcome | Prompt | None:
        reply, before = self._reply, len(self._reply.tokens)
        try:
            reply.advance(context.logits(row))
        except ModelError as error:
            return error
        self.written += len(reply.tokens) - before
        self.tokens = self.prompt.tokens + reply.tokens
        if (text := reply.text) != self._shown:
            self._shown = text
            self._show(text)
        if reply.done and not reply.calls and self.later_prompts:
            self._reply = self._words
            return self.later_prompts.pop(0)
        if reply.done:
            return Completion(text, reply.calls, "done", self.usage)
        capped = len(reply.tokens) >= self.request.max_tokens and not self.request.choices
        if capped or len(self.tokens) >= context.size:
            return Completion(text, reply.calls, "length", self.usage)
        return None

    def out_of_time(self) -> Outcome:
        return Completion(self._reply.text, self._reply.calls, "time", self.usage)
