"""Has the model write a word problem as one expression, which code checks and works out."""

import re
from decimal import Decimal

from bot.llm.model import Listener, Message, Model, Request, Sampling, Usage
from bot.runtime import triggers
from bot.runtime.sums import notation

MAX_LENGTH = 400
MAX_TOKENS = 40
_COMMON = {*range(13), 24, 30, 52, 60, 100, 365, 1000}
"""An expression may use these numbers although the question does not: a year has 12 months."""
_CLOCK_TIME = re.compile(r"\d:\d\d")
_NUMBER = re.compile(r"(?<![^\W\d])\d+(?:\.\d+)?")
# The examples are in the system text, whose cache every chat shares.
_INSTRUCTIONS = """\
Write the one arithmetic expression that answers the question, with the question's numbers. \
Do not work it out. If the question needs advice, facts or dates instead, write: none

Q: A ticket costs 14 euros. How much are 6 tickets and a 3 euro fee?
A: 14 * 6 + 3
Q: I am 35 and run 5 km a day. How much water should I drink?
A: none
Q: Una giacca da 90 euro è scontata del 30%. Quanto pago?
A: 90 - 30%
Q: Wir teilen 140 Euro auf 5 Leute auf. Wie viel zahlt jeder?
A: 140 / 5
Q: Quanto costa un hotel a Roma per 2 persone e 3 notti?
A: none
Q: How much is a 10% tip on 46?
A: 10% * 46
Q: Wie viele Tage sind es bis zum 3. Mai 2031?
A: none
Q: I had 50 and spent 8 on each of 4 days. How much is left?
A: 50 - 8 * 4
Q: What percentage of 80 is 12?
A: 12 / 80 * 100
Q: How long do I roast a 2 kg chicken at 180 degrees?
A: none"""


def has_operands(message: str, language: str) -> bool:
    """Return whether the message has two numbers, or a number and a word such as "half"."""
    if len(message) > MAX_LENGTH or _CLOCK_TIME.search(message):
        return False
    numbers = _NUMBER.findall(notation.with_digits(message, language))
    # "One" is also an article or a pronoun.
    has_amount = triggers.has(message, triggers.word("amounts"))
    return len(numbers) + has_amount >= 2 and set(numbers) != {"1"}


async def expression_for(
    model: Model, message: str, language: str, chat: str, listen: Listener
) -> tuple[str | None, Usage]:
    """Return the model's expression, unless it wrote none or made up a number."""
    question = " ".join(notation.with_digits(message, language).split())
    messages = [Message("system", _INSTRUCTIONS), Message("user", f"Q: {question}")]
    request = Request(
        messages, chat, prefill="A:", max_tokens=MAX_TOKENS, sampling=Sampling(0, repeat_penalty=1)
    )
    reply = await model.complete(request, listen)
    line, *more = re.split("[=\n]", reply.text.strip().removeprefix("A:"))
    used, given = ({*map(Decimal, _NUMBER.findall(text))} for text in (line, question))
    shares = {x for n in given for x in (n / 100, 1 + n / 100, 1 - n / 100) if n < 100}
    is_whole = more or reply.finish == "done"
    is_grounded = used & given and used <= given | shares | _COMMON
    return notation.checked(line) if is_whole and is_grounded else None, reply.usage
