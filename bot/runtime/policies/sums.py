"""The policy of a message that may ask for arithmetic, for an agent that has `sums`."""

import re
from dataclasses import dataclass

from sqlalchemy import select

from bot.llm.model import ToolCall, Usage
from bot.locales import t
from bot.runtime import steps, triggers
from bot.runtime.actions import Call, Decision, Reply
from bot.runtime.policies.base import Wrapper
from bot.runtime.policies.model import ModelPolicy, mute
from bot.runtime.prompt import links
from bot.runtime.sums import notation, word_problems
from bot.runtime.tools.builtin import calculator
from bot.store.tables import HistoryMessage, Run, StepState

_RESULT = re.compile(r"[=≈] (-?[\d.,]+)\Z")


def may_ask_for_sum(run: Run) -> bool:
    text, language = run.input_text, run.chat.language
    has_more_to_read = run.quote or run.images or run.revision or links.find(text)
    if has_more_to_read or len(text) > word_problems.MAX_LENGTH or run.continues:
        return False
    if notation.may_be_sum(text, language):
        return True
    words = triggers.unquoted(text)
    return word_problems.has_operands(words, language) and not triggers.is_about_text(words)


@dataclass(frozen=True)
class SumPolicy(Wrapper[ModelPolicy]):
    """This policy calls the calculator and shows its result, or leaves the message to the model."""

    async def decide(self, run: Run) -> Decision:
        if not run.steps:
            expression, usage = await self._expression(run)
            if expression:
                call = ToolCall(calculator.name, {"expression": expression})
                return Decision(Call([call], calculator), usage)
        match steps.calls(run):
            case [(step, made)] if made.name == calculator.name and made.builtin:
                if step.state != StepState.OK:
                    return Decision(Reply(t("sums.undefined")))
                text = notation.written(
                    made.arguments["expression"], step.result, run.chat.language
                )
                return Decision(Reply(text))
        return await self.inner.decide(run)

    async def read_ahead(self, run: Run, seconds: float) -> None:
        if not notation.may_be_sum(run.input_text, run.chat.language):
            await self.inner.read_ahead(run, seconds)

    async def _expression(self, run: Run) -> tuple[str | None, Usage]:
        text, language = run.input_text, run.chat.language
        if notation.may_be_sum(text, language):
            return notation.expression_in(text, language, await self._previous(run)), Usage()
        if await self.inner.retriever.has_documents(run):
            return None, Usage()  # The numbers may only point into a document.
        if not await self.inner.recognition.may_be_sum(text):
            return None, Usage()
        async with self.inner.progress.watching(run) as listen:
            model, chat = self.inner.window.model, str(run.chat_id)
            return await word_problems.expression_for(model, text, language, chat, mute(listen))

    async def _previous(self, run: Run) -> str:
        """Return the result in the conversation's last reply, if that was a sum."""
        lines = select(HistoryMessage.text).filter_by(conversation_id=run.conversation_id)
        async with self.inner.window.db.read() as tx:
            last = await tx.scalar(lines.order_by(HistoryMessage.id.desc()).limit(1))
        found = _RESULT.search(last or "")
        return f"({notation.with_digits(found[1], run.chat.language)})" if found else ""
