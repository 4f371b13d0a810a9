"""This module reads a FAQ file into entries, each with its own question and answer."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath

from bot.media import Unreadable, documents, isolation
from bot.media.formats import blocks, sheet
from bot.media.formats.blocks import BODY, BULLET, MARKED, Block, is_question
from bot.media.search import passages

SHEET_SUFFIXES = ".csv", ".tsv", ".xlsx", ".xls", ".ods"
MAX_ANSWER_LENGTH = 3500
MAX_SECTION_LENGTH = 1200
"""A longer text under a heading that is no question is split into passages."""

_BARE_QUESTION, _BARE_TITLE = MARKED + 1, MARKED + 2
"""Lines with no formatting get these levels, and so rank below every real heading."""
_NUMBERING = re.compile(rf"^({BULLET}|[-*] |\d{{1,3}}(\.\d+)*[.)] ?(?=\D))")
_LABEL = re.compile(r"([^\W\d_]{1,12}) ?\d{0,3} ?(:|[.)] ) *(.*)")
_QUESTION_AND_ANSWER = re.compile(r"([^.!?]{8,150}\?) +(\S.*)")
_FIRST_SENTENCE = re.compile(r"(.*?\w\w)[.!] +\w")


@dataclass(frozen=True)
class Entry:
    question: str
    """This may be a heading instead. It is empty for a passage that has neither."""
    answer: str
    """This is empty for a question that its file does not answer."""
    topic: str = ""
    """This is the heading of the section that holds the entry."""
    source: str = ""
    """This is the name of the entry's file."""

    @property
    def text(self) -> str:
        return f"{self.question}\n{self.answer}".strip()

    @property
    def key(self) -> str:
        """This names the entry for as long as its words stay the same."""
        words = f"{self.topic}\0{self.question}\0{self.answer}"
        return hashlib.blake2s(words.encode(errors="replace"), digest_size=8).hexdigest()


@dataclass
class _Section:
    heading: Block
    topic: str = ""
    body: list[Block] = field(default_factory=list)


async def entries_of(name: str, data: bytes) -> list[Entry]:
    """Return a file's entries, of which at least one has an answer, or raise `Unreadable`."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in (*documents.SUFFIXES, *SHEET_SUFFIXES):
        raise Unreadable("faq_kind")
    documents.check_size(len(data))
    found = await isolation.parse(partial(parse, suffix, data), documents.LIMITS, None)
    return [replace(entry, source=name) for entry in found]


def parse(suffix: str, data: bytes) -> list[Entry]:
    if suffix in SHEET_SUFFIXES:
        found = [Entry(*pair) for pair in sheet.read(data)]
    else:
        lines = _with_bare_headings(list(_unlabelled(documents.READERS[suffix](data))))
        found = [entry for section in _sections(lines) for entry in _entries(section)]
        if lines and not any(entry.answer for entry in found):
            raise Unreadable("unanswered")
    # A table of contents repeats the questions that the file answers further down.
    answered = {entry.question for entry in found if entry.answer}
    found = [entry for entry in found if entry.answer or entry.question not in answered]
    documents.checked("".join(entry.text for entry in found))
    composed = partial(unicodedata.normalize, "NFC")
    return [Entry(composed(x.question), composed(x.answer), composed(x.topic)) for x in found]


def _unlabelled(lines: Sequence[Block]) -> Iterator[Block]:
    """Turn the lines after "Q:" into headings, and remove "A:" from the lines that follow them."""

    def label(line: Block) -> tuple[str, str]:
        found = _LABEL.fullmatch(_NUMBERING.sub("", line.text))
        return (found[1].casefold(), found[3]) if found else ("", line.text)

    def asks(n: int) -> bool:
        word, rest = label(lines[n])
        # A single letter may also number a list, as in "D. Pay at the till".
        is_answered = any(label(each)[0] in blocks.ANSWER_LABELS for each in lines[n + 1 : n + 3])
        return word in blocks.QUESTION_LABELS and (
            len(word) > 1 or is_question(rest) or is_answered
        )

    is_awaited = False
    for n, line in enumerate(lines):
        word, rest = label(line)
        if rest and asks(n):
            line = Block(rest, min(line.level, MARKED))
        elif is_awaited and word in blocks.ANSWER_LABELS:
            line = Block(rest)
        is_awaited = line.level != BODY or is_question(line.text)
        if line.text:
            yield line


def _with_bare_headings(lines: Sequence[Block]) -> list[Block]:
    """Find the questions and titles that only their wording sets apart."""
    has_question_lines = any(is_question(line.text) for line in lines)
    has_question_headings = any(is_question(x.text) and x.level != BODY for x in lines)
    found: list[Block] = []
    for line, after in zip(lines, [*lines[1:], None], strict=False):
        text, is_announced = line.text, bool(found and found[-1].text.endswith(":"))
        is_short = len(text.split()) <= 6 and not re.search(r"[\d@/,|:]", text)
        is_awaited = bool(found) and found[-1].level != BODY and is_question(found[-1].text)
        may_hold_both = not has_question_lines or (
            line.starts_paragraph and not (has_question_headings or is_awaited)
        )
        if line.level != BODY or is_announced or (is_awaited and _answers_and_asks(line)):
            found.append(line)
        elif is_question(text) and (line.starts_paragraph or (after and not text[0].islower())):
            is_last_words = not after and has_question_headings
            found.append(line if is_last_words else replace(line, level=_BARE_QUESTION))
        elif may_hold_both and (both := _QUESTION_AND_ANSWER.fullmatch(text)):
            found += [Block(both[1], _BARE_QUESTION), Block(both[2])]
        elif after and line.starts_paragraph and is_short and blocks.looks_like_heading(text):
            found.append(replace(line, level=_BARE_TITLE))
        else:
            found.append(line)
    return found


def _answers_and_asks(line: Block) -> bool:
    """Return whether a line below a question answers it first, as in "Yes. Want a card too?"."""
    opening = _FIRST_SENTENCE.match(_NUMBERING.sub("", line.text))
    if not (opening and is_question(line.text)):
        return False
    return not line.starts_paragraph or len(opening[1].split()) <= 3


def _sections(lines: Sequence[Block]) -> list[_Section]:
    at_level = Counter(line.level for line in lines)
    sections, parents = [_Section(Block("", BODY))], list[Block]()
    for line, after in zip(lines, [*lines[1:], Block("")], strict=False):
        current = sections[-1]
        # A heading with no peer is the document's title, even if it is worded as a question.
        if line.level == BODY or _is_inside(line, after, current, at_level[current.heading.level]):
            current.body.append(line)
            continue
        parents = [
            each
            for each in parents
            if each.level < line.level or (each.level == _BARE_TITLE and is_question(line.text))
        ]
        topics = [x.text for x in parents if at_level[x.level] > 1 and not is_question(x.text)]
        if not current.body and current.heading in parents and line.level <= MARKED:
            sections.pop()  # That heading is the title of this one, and needs no answer.
        sections.append(_Section(line, "".join(topics[-1:])))
        parents.append(line)
    return sections


def _is_inside(line: Block, after: Block, section: _Section, peers: int) -> bool:
    """Return whether a line that looks like a heading is only a part of the section's answer."""
    heading, asks = section.heading, is_question(line.text)
    if not is_question(heading.text):
        return line.level == _BARE_TITLE and heading.level <= MARKED and not _opens(line, after)
    if not section.body and not asks and line.level >= MARKED:
        return True
    if line.level <= heading.level or (peers == 1 and line.level != _BARE_TITLE):
        return False
    return line.level == _BARE_QUESTION if asks else not _opens(line, after)


def _opens(line: Block, after: Block) -> bool:
    """Return whether a line is the title of a group of questions."""
    if line.level == _BARE_TITLE and after.level < MARKED:
        return False  # A document with real headings would have made the title one too.
    return after.level != BODY and is_question(after.text) and len(line.text.split()) <= 3


def _entries(section: _Section) -> Iterator[Entry]:
    question, answer = _NUMBERING.sub("", section.heading.text), blocks.text_of(section.body)
    limit = MAX_ANSWER_LENGTH if is_question(question) else MAX_SECTION_LENGTH
    if question and len(answer) <= limit and (answer or is_question(question)):
        yield Entry(question, answer, section.topic)
    else:
        yield from (Entry(question, each.text, section.topic) for each in passages("", answer))
