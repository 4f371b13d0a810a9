"""A form is the shape of a reply: fixed texts, with slots between them that the model fills."""

import re

Form = tuple[str | int, ...]
"""A number is a slot for at most that many sentences."""


def parse(text: str) -> Form:
    """Read a form such as `Risk: {2} What now?`."""
    parts = re.split(r"\{([1-9]\d?)\}", text)
    return tuple(int(part) if n % 2 else part for n, part in enumerate(parts) if part)


def has_slots(form: Form) -> bool:
    return any(isinstance(part, int) for part in form)


def as_instruction(form: Form) -> str:
    """Ask for the form in words, for a model that cannot be made to follow it."""
    parts = (f"(at most {x} sentence{'s' * (x > 1)})" if isinstance(x, int) else x for x in form)
    return "Reply in this form, and fill in what stands in brackets:\n" + "".join(parts)
