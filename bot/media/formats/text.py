"""Parses plain text and Markdown. Front matter and comments are left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape

from bot.media import Unreadable
from bot.media.encoding import encoding_of
from bot.media.formats import html
from bot.media.formats.blocks import BODY, MARKED, QUESTION_LABELS, Block, looks_like_heading

_COMMENT = re.compile(
    r"""<!--.*?(-->|\Z) | (?<!\d)%%.*?%% | \{/\*.*?\*/\} | \{\#\s.*?\#\}
    | \{%-?\s*comment\s*-?%\}.*?(\{%-?\s*endcomment\s*-?%\}|\Z)
    | ^[ \t]*\[(//|comment|_)?\]:[ \t]*(\#|<>)[^\n]*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE | re.IGNORECASE,
)
_FRONT_MATTER = re.compile(
    r"""\A\s*(?P<fence>---|\+\+\+)\w*[ \t]*\n
    (?=(\s*\#.*\n)*\s*(["']?\w[\w .-]*["']?[ \t]*[:=]|[\[{]))
    ((?s:.*?)\n((?P=fence)-*|\.\.\.)[ \t]*(\n|\Z) | (.+\n?)+)""",
    re.VERBOSE,
)
"""The lookahead tells front matter from a horizontal rule. Unclosed, it ends at a blank line."""
_RULE_AND_ENTRY = re.compile(
    rf"""\s*---\s+
    ( (\#\#.* | \#.*\?) \n\s*[A-Z]
    | ([A-Z] | {"|".join(map(str.capitalize, QUESTION_LABELS))}) [ ]?\d*: )""",
    re.VERBOSE,
)
"""A heading above "Italy: €5", or a line "Question: …", only looks like YAML."""
_HASHES = re.compile(r"(#{1,6})\s+(.*)")
_RULE = re.compile(r"([-=_*~]\s*){3,}")
_TAG = re.compile(r"</?([a-zA-Z][\w-]*)(?=[\s/>])[^<>]*>")
_LIST_ITEM = re.compile(r"[-*•–]\s|\d{1,2}[.)]\s")
MIN_WRAPPED_LENGTH = 50


def decoded(data: bytes) -> str:
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError:
        raise Unreadable("damaged") from None
    return tidied(text)


def tidied(text: str) -> str:
    if "\0" in text:
        raise Unreadable("damaged")
    return "\n".join(text.removeprefix("\ufeff").splitlines())


def without_comments(text: str) -> str:
    # A comment on a line of its own must not leave a blank line, which would end the paragraph.
    return re.sub(r"(?m)^[ \t]*\0+[ \t]*\n|\0", "", _COMMENT.sub("\0", text))


def read_markdown(data: bytes) -> list[Block]:
    from markdown_it import MarkdownIt

    source = _with_rules_apart(_public_text(data))
    # People type headings with no space after the hashes, or paste them with a no-break space.
    source = re.sub(r"(?m)^(#{2,6})(?=\w)", r"\1 ", source.replace("\xa0", " "))
    # Markdown would take a placeholder such as <order number> for a tag.
    source = _TAG.sub(lambda x: x[0] if x[1].lower() in html.TAGS else escape(x[0]), source)
    parser = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    return unwrapped(html.parse(parser.render(source)))


def read_plain(data: bytes) -> list[Block]:
    return unwrapped(list(_lines(_public_text(data))))


def _public_text(data: bytes) -> str:
    text = without_comments(decoded(data))
    return text if _RULE_AND_ENTRY.match(text) else _FRONT_MATTER.sub("", text)


def _with_rules_apart(source: str) -> str:
    """Put a blank line between an answer and a rule. Markdown would make the answer a heading."""
    kept = []
    for before, line, after in _with_neighbours(source.split("\n")):
        is_first = not before.strip() or _RULE.fullmatch(before)
        is_heading = is_first and looks_like_heading(line.strip())
        kept.append(f"{line}\n" if _RULE.fullmatch(after) and not is_heading else line)
    return "\n".join(kept)


def _with_neighbours(lines: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(["", *lines], lines, [*lines[1:], ""], strict=False)


def _lines(text: str) -> Iterator[Block]:
    for before, line, after in _with_neighbours([" ".join(x.split()) for x in text.split("\n")]):
        if heading := _HASHES.fullmatch(line):
            yield Block(heading[2], len(heading[1]))
        elif line and not _RULE.fullmatch(line):
            is_underlined = _RULE.fullmatch(after) and abs(len(after) - len(line)) < 4
            is_first = not before or bool(_RULE.fullmatch(before))
            yield Block(line, MARKED if is_underlined and is_first else BODY, is_first)


def unwrapped(blocks: Sequence[Block]) -> list[Block]:
    """Join the lines that were broken only to fit a page."""
    joined, previous = list[Block](), ""
    for block in blocks:
        is_wrapped = len(previous) >= MIN_WRAPPED_LENGTH and may_continue(previous, block.text)
        goes_on = block.text[0].islower() and not block.starts_paragraph
        if is_wrapped and goes_on and block.level == joined[-1].level:
            joined[-1] = replace(joined[-1], text=rejoined(joined[-1].text, block.text))
        else:
            joined.append(block)
        previous = block.text
    return joined


def may_continue(line: str, following: str) -> bool:
    return not (line.endswith(tuple(".?!:")) or _LIST_ITEM.match(following))


def rejoined(start: str, rest: str) -> str:
    is_hyphenated = re.search(r"[^\W\d]-$", start) and rest[0].islower()
    return (start[:-1] if is_hyphenated else f"{start} ") + rest
