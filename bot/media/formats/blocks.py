"""Defines the lines of a document, in the form that every format is parsed into."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MARKED, BODY = 7, 10
"""Levels 1 to 6 are a format's own headings. A bold line, or one set apart otherwise, is marked."""
MAX_HEADING_LENGTH = 300
BULLET = "• "
QUESTION_LABELS = frozenset(
    (
        *("q", "d", "f", "p", "question", "questions", "domanda", "domande", "frage", "fragen"),
        *("pregunta", "preguntas", "pergunta", "perguntas"),
    )
)
ANSWER_LABELS = frozenset(
    (
        *("a", "r", "answer", "answers", "reply", "response", "risposta", "risposte", "antwort"),
        *("antworten", "réponse", "réponses", "respuesta", "respuestas", "resposta", "respostas"),
    )
)
"""A label heads a sheet's column, or starts a line as in "Q: Do you ship abroad?"."""
_EMOJI = "\u200d\u2600-\u27bf\ufe0f\U0001f000-\U0001faff"
_QUESTION = re.compile(rf"[?？؟][\s!\"'”»){_EMOJI}]*(\([^()]*\))?$")
_ROW_NUMBER = re.compile(r"\d{1,3}[.)]?")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Block:
    """A block is one line of text."""

    text: str
    level: int = BODY
    starts_paragraph: bool = True


def is_question(text: str) -> bool:
    return len(text) <= MAX_HEADING_LENGTH and bool(_QUESTION.search(text))


def paragraph(
    runs: Sequence[tuple[str, bool]], level: int = BODY, prefix: str = ""
) -> Iterator[Block]:
    """Yield a paragraph's lines. `runs` are its pieces of text, each with whether it is bold.

    A question in bold at the start of the paragraph becomes a block of its own.
    """
    plain = next((n for n, (x, bold) in enumerate(runs) if x.strip() and not bold), len(runs))
    lead, rest = ("".join(text for text, _ in part) for part in (runs[:plain], runs[plain:]))
    if rest.startswith("?"):
        lead, rest = f"{lead}?", rest[1:]
    if level != BODY and (heading := " ".join((lead + rest).split())):
        yield Block(heading, level if len(heading) <= MAX_HEADING_LENGTH else BODY)
        return
    heading = " ".join(lead.split())
    is_whole_line = not prefix and (not rest.strip() or "\n" in lead[-1:] + rest[:1])
    if is_question(heading) or (is_whole_line and looks_like_heading(heading)):
        yield Block(heading, MARKED)
        lead = prefix = ""
    lines = filter(None, (" ".join(line.split()) for line in (lead + rest).splitlines()))
    for n, line in enumerate(lines):
        yield Block(line if n else prefix + line, starts_paragraph=not (n or prefix))


def looks_like_heading(text: str) -> bool:
    return is_question(text) or (0 < len(text) <= 100 and not text.endswith((".", "!", ",", ":")))


def table_row(cells: Sequence[Sequence[Block]]) -> Iterator[Block]:
    """Yield a row's lines. A question in its first cell, or after its number, is a heading."""
    cells = [cell for cell in cells if cell]
    asking = cells[1:] if cells and _ROW_NUMBER.fullmatch(text_of(cells[0])) else cells
    if asking[1:] and len(asking[0]) == 1 and is_question(asking[0][0].text):
        yield Block(asking[0][0].text, MARKED)
        yield from _joined(asking[1:])
    else:
        yield from _joined(cells)


def _joined(cells: Sequence[Sequence[Block]]) -> Iterator[Block]:
    """Yield the cells as one line. Cells with several lines are only there for the layout."""
    if len(cells) > 1 and all(len(cell) == 1 for cell in cells):
        yield Block(" | ".join(cell[0].text for cell in cells), starts_paragraph=False)
    else:
        yield from (block for cell in cells for block in cell)


def superscript(text: str) -> str:
    """Raise the digits, so that a price of 5 with the footnote 1 does not become 51."""
    return text.translate(_SUPERSCRIPTS)


def link_suffix(label: str, address: str) -> str:
    """Return what follows a link's label in plain text, so that the reader can still open it."""
    scheme, _, rest = address.partition(":")
    shown = {"http": address, "https": address, "mailto": rest, "tel": rest}.get(scheme.lower())
    return f" ({shown})" if shown and label.strip() and shown.rstrip("/") not in label else ""


def text_of(blocks: Sequence[Block]) -> str:
    return "".join(("\n\n" if x.starts_paragraph else "\n") + x.text for x in blocks).strip()
