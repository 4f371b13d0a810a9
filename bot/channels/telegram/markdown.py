"""Converts a model's Markdown to plain text with formatting spans.

Anything that is not clearly markup stays as written. Only the blocks that Telegram can show are
parsed, since lists, tables and indentation are readable as plain text. HTML, character references
and backslashes are treated as ordinary text.
"""

import re
import string
from dataclasses import replace
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from bot.channels.telegram.entities import FormattedText, Span

_KINDS = {"strong": "bold", "em": "italic", "s": "strikethrough"}
_BULLET = re.compile(r"^([ \t]*)\*(?= +[^\s*]| +\*\*?\w)", re.MULTILINE)
_QUOTE = re.compile(r" *> +\S")
"""A block quote needs a space after its `>`, so `>>> 1 + 1` and `>5 items` are not quotes."""
_QUOTE_MARK = re.compile(r"^ *>(?: |$)", re.MULTILINE)
_LANGUAGE = re.compile(r"[\w+#.-]{1,32}")
_WEB_ADDRESS = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]|$)", re.IGNORECASE)


def render(markdown: str) -> FormattedText:
    renderer = _Renderer()
    renderer.blocks(re.sub(r"\r\n?", "\n", markdown))
    spans = sorted(renderer.spans, key=lambda span: (span.start, -span.end))
    return FormattedText(renderer.text, tuple(spans))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Accept only web addresses as links, so that `handlers[0](x)` stays plain text."""
        return bool(_WEB_ADDRESS.match(url))


def _skip_line(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """Skip one line. This rule replaces the parser's paragraph rule.

    The paragraph rule would treat a code fence that is indented inside a list as ordinary text.
    """
    state.line = line + 1
    return True


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("zero")
    parser.block.ruler.at("paragraph", _skip_line)
    blocks = ["fence", "heading", "blockquote"]
    return parser.enable([*blocks, "backticks", "emphasis", "strikethrough", "link"])


class _Renderer:
    def __init__(self) -> None:
        self.text = ""
        self.spans: list[Span] = []

    def blocks(self, source: str, *, quoted: bool = False) -> None:
        tokens, lines = _parser().parse(source), source.split("\n")
        offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
        done = 0
        for index, token in enumerate(tokens):
            if token.level or token.map is None:
                continue
            first, end = token.map
            self._prose(source[done : offsets[first]])
            done, start = offsets[end] - 1, len(self.text)
            block = source[offsets[first] : done]
            if token.type == "fence" and token.content.strip():
                self._fence(token)
            elif token.type == "heading_open" and tokens[index + 1].content:
                self._inline(tokens[index + 1].content)
                self._mark("bold", start)
            elif token.type == "blockquote_open" and not quoted and _QUOTE.match(block):
                self.blocks(_QUOTE_MARK.sub("", block), quoted=True)
                self._mark("blockquote", start)
            else:
                self.text += block
        self._prose(source[done:])

    def _prose(self, source: str) -> None:
        for paragraph in re.split(r"(\n\s*\n)", _BULLET.sub(r"\1•", source)):
            self._inline(paragraph)

    def _fence(self, token: Token) -> None:
        start, info = len(self.text), token.info.strip()
        language = info if _LANGUAGE.fullmatch(info) else None
        if info and not language:
            self.text += info + "\n"
        self.text += token.content.rstrip("\n")
        self._mark("pre", start, language=language)

    def _inline(self, source: str) -> None:
        tokens = _parser().parseInline(source)[0].children or []
        opened: list[tuple[Token, int]] = []
        for index, token in enumerate(tokens):
            if token.nesting > 0:
                opened.append((token, len(self.text)))
            elif token.nesting < 0:
                after = next((later.content for later in tokens[index + 1 :] if later.content), "")
                self._close(*opened.pop(), after[:1])
            else:
                start = len(self.text)
                self.text += token.content
                if token.type == "code_inline":
                    self._mark("code", start)

    def _close(self, opener: Token, start: int, after: str) -> None:
        inner = self.text[start:]
        if url := str(opener.attrs.get("href", "")):
            self.text += "" if inner.strip() else url
            self._mark("text_link", start, url=url)
            self.text += f" ({opener.attrs['title']})" if "title" in opener.attrs else ""
        elif opener.tag == "a":
            self._restore(start, "[", "]()")
        elif _is_emphasis(opener.markup, self.text[start - 1 : start], inner, after):
            self._mark(_KINDS[opener.tag], start)
        else:
            self._restore(start, opener.markup, opener.markup)

    def _restore(self, start: int, opening: str, closing: str) -> None:
        """Put back Markdown delimiters that turned out to be ordinary text."""
        self.text = self.text[:start] + opening + self.text[start:] + closing
        shift = len(opening)
        self.spans = [
            replace(s, start=s.start + shift, end=s.end + shift) if s.start >= start else s
            for s in self.spans
        ]

    def _mark(
        self, kind: str, start: int, url: str | None = None, language: str | None = None
    ) -> None:
        if self.text[start:].strip():
            self.spans.append(Span(kind, start, len(self.text), url, language))


def _is_emphasis(marks: str, before: str, inner: str, after: str) -> bool:
    """Return whether a pair of delimiters was really meant as emphasis.

    CommonMark also finds emphasis in `2*3*4`, `src/*.py or lib/*.py` and `__init__`.
    """
    if re.match(r"[A-Za-z0-9)\]/\\.]", before) or re.match("[A-Za-z0-9]", after):
        return False
    if marks[0] == "_" and inner.isidentifier():
        return marks == "_" and "_" not in inner
    return bool(inner.strip(string.punctuation)) and not inner.endswith(("/", "\\"))
