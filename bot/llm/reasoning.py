"""These functions keep a model's reasoning and half-written tags out of the text that users see."""

import re
from collections.abc import Iterable

THINK_TAGS = ("<think>", "</think>")
_THINK_BLOCK = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


def strip_reasoning(text: str, *, may_start_inside: bool) -> str:
    """Remove each `<think>` block from a reply, including a last block that is still open.

    Some chat templates end the prompt with `<think>`, so the reply has only the closing tag.
    With `may_start_inside`, everything before such a tag is removed too. The local worker does
    not need that, because it closes the block in the prompt.
    """
    text = _THINK_BLOCK.sub("", text)
    return text.rpartition("</think>")[2] if may_start_inside else text.replace("</think>", "")


def strip_partial_tag(text: str, tags: Iterable[str]) -> str:
    """Remove the end of a streamed text if that end could be the start of one of `tags`."""
    end = len(text)
    for tag in tags:
        start = text.find(tag[0], max(0, len(text) - len(tag)))
        while start >= 0 and not tag.startswith(text[start:]):
            start = text.find(tag[0], start + 1)
        if start >= 0:
            end = min(end, start)
    return text[:end]
