"""Converts a model's Markdown to plain text with formatting spans.

Anything that is not clearly markup stays as written. Only the blocks that a chat can show are
parsed, since lists and indentation are readable as plain text. Tables are laid out for a phone.
HTML, character references and backslashes are treated as ordinary text.
"""

import re
import string
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from bot.channels.formatting import tables
from bot.channels.formatting.text import FormattedText, Span

MAX_DEPTH = 8
"""Emphasis that is nested deeper stays as written. The limit keeps the rendering time linear."""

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
    return renderer.result()


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Accept only web addresses as links, so that `handlers[0](x)` stays plain text."""
        return bool(_WEB_ADDRESS.match(url))


def _skip_line(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    """Skip one line. This rule replaces the parser's paragraph rule.

    The paragraph rule would treat a code fence that is indented inside a list as ordinary text.
    The rule also ends a block quote at its first line without `>`. The parser would otherwise look
    for the end of each quote in all the rest of the text.
    """
    if not silent:
        state.line = line + 1
    return True


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("zero")
    parser.block.ruler.at("paragraph", _skip_line, {"alt": ["blockquote"]})
    blocks = ["fence", "heading", "blockquote"]
    return parser.enable([*blocks, "backticks", "emphasis", "strikethrough", "link"])


@dataclass(frozen=True)
class _Opened:
    """An opening delimiter, the index of the empty chunk kept for it, and the character before."""

    token: Token
    chunk: int
    before: str


class _Renderer:
    """The renderer collects chunks of text. Until `result`, a span's ends are chunk indexes."""

    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._spans: list[Span] = []
        self._last_character = ""

    def result(self) -> FormattedText:
        offsets = list(accumulate(map(len, self._chunks), initial=0))
        spans = [replace(s, start=offsets[s.start], end=offsets[s.end]) for s in self._spans]
        spans.sort(key=lambda span: (span.start, -span.end))
        return FormattedText("".join(self._chunks), tuple(spans))

    def blocks(self, source: str, *, quoted: bool = False) -> None:
        tokens, lines = _parser().parse(source), source.split("\n")
        offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
        done = 0
        for index, token in enumerate(tokens):
            if token.level or token.map is None:
                continue
            first, end = token.map
            self._prose(source[done : offsets[first]])
            done, start = offsets[end] - 1, len(self._chunks)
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
                self._write(block)
        self._prose(source[done:])

    def _prose(self, source: str) -> None:
        for piece in tables.separate(source):
            if isinstance(piece, tables.Table):
                self._table(piece)
                continue
            for paragraph in re.split(r"(\n\s*\n)", _BULLET.sub(r"\1•", piece)):
                self._inline(paragraph)

    def _table(self, table: tables.Table) -> None:
        if aligned := table.aligned():
            self._write(aligned)
            self._mark("pre", len(self._chunks) - 1)
            return
        for number, (title, lines) in enumerate(table.records()):
            self._write("\n\n" if number else "")
            start = len(self._chunks)
            self._inline(title)
            self._mark("bold", start)
            for line in lines:
                self._write("\n")
                self._inline(line)

    def _fence(self, token: Token) -> None:
        start, info = len(self._chunks), token.info.strip()
        language = info if _LANGUAGE.fullmatch(info) else None
        if info and not language:
            self._write(info + "\n")
        self._write(token.content.rstrip("\n"))
        self._mark("pre", start, language=language)

    def _inline(self, source: str) -> None:
        tokens = _parser().parseInline(source)[0].children or []
        opened: list[_Opened] = []
        for index, token in enumerate(tokens):
            if token.nesting > 0:
                opened.append(_Opened(token, len(self._chunks), self._last_character))
                self._write("")
            elif token.nesting == 0:
                self._write(token.content)
                if token.type == "code_inline":
                    self._mark("code", len(self._chunks) - 1)
            elif token.tag == "a":
                self._close_link(opened.pop())
            elif len(opened) > MAX_DEPTH:
                self._restore(opened.pop(), token.markup, token.markup)
            else:
                later = (tokens[each].content for each in range(index + 1, len(tokens)))
                self._close_emphasis(opened.pop(), after=next(filter(None, later), "")[:1])

    def _close_link(self, opened: _Opened) -> None:
        attributes = opened.token.attrs
        if url := str(attributes.get("href", "")):
            self._write("" if self._since(opened.chunk).strip() else url)
            self._mark("text_link", opened.chunk, url=url)
            self._write(f" ({attributes['title']})" if "title" in attributes else "")
        else:
            self._restore(opened, "[", "]()")

    def _close_emphasis(self, opened: _Opened, after: str) -> None:
        marks = opened.token.markup
        if _is_emphasis(marks, opened.before, self._since(opened.chunk), after):
            self._mark(_KINDS[opened.token.tag], opened.chunk)
        else:
            self._restore(opened, marks, marks)

    def _restore(self, opened: _Opened, opening: str, closing: str) -> None:
        """Put back Markdown delimiters that turned out to be ordinary text."""
        self._chunks[opened.chunk] = opening
        self._write(closing)

    def _write(self, text: str) -> None:
        self._chunks.append(text)
        self._last_character = text[-1:] or self._last_character

    def _since(self, chunk: int) -> str:
        return "".join(self._chunks[chunk:])

    def _mark(
        self, kind: str, start: int, url: str | None = None, language: str | None = None
    ) -> None:
        if self._since(start).strip():
            self._spans.append(Span(kind, start, len(self._chunks), url, language))


def _is_emphasis(marks: str, before: str, inner: str, after: str) -> bool:
    """Return whether a pair of delimiters was really meant as emphasis.

    CommonMark also finds emphasis in `2*3*4`, `src/*.py or lib/*.py` and `__init__`.
    """
    if re.match(r"[A-Za-z0-9)\]/\\.]", before) or re.match("[A-Za-z0-9]", after):
        return False
    if marks[0] == "_" and inner.isidentifier():
        return marks == "_" and "_" not in inner
    return bool(inner.strip(string.punctuation)) and not inner.endswith(("/", "\\"))
