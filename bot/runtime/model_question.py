"""Puts a workflow's question to the model, which can only answer with one of the choices."""

from dataclasses import replace

from bot.llm.model import Listener, Message, Model, ModelError, Request, Sampling
from bot.runtime.actions import Classify, Decision
from bot.runtime.intents.texts import shortened

MAX_BYTES = 2000
"""The model reads this much of the text: its start and its end."""
PATIENCE_SECONDS = 60.0


async def answer(queue: Model, asked: Classify, chat: str, listen: Listener) -> Decision:
    """Return the question with its answer, which is None if the model gave none in time."""
    # The question comes before the text, so that the model's cache is reused for the next text.
    instructions = [
        f"Read the message, which may be in any language. {asked.question} The answers are:",
        *(f"- {key}: {description}" for key, description in asked.choices.items()),
        "Reply with the answer's name alone.",
    ]
    messages = [
        Message("system", "\n".join(instructions)),
        Message("user", shortened(asked.text, MAX_BYTES)),
    ]
    request = Request(
        messages, chat, choices=[*asked.choices], patience=PATIENCE_SECONDS, sampling=Sampling(0)
    )
    try:
        reply = await queue.complete(request, listen)
    except ModelError:  # The queue has reported the failure.
        return Decision(asked)
    key = reply.text if reply.text in asked.choices else None
    return Decision(replace(asked, answer=key), reply.usage)
