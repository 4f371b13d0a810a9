"""Rewrites Markdown tables, which a chat cannot show, in forms that fit a phone's screen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.locales import clipped

SCREEN_WIDTH = 32
"""A phone shows about this many characters of a code block without wrapping the line."""
LONGEST_LABEL = 40
"""A heading is repeated in every row. The limit keeps the output's length linear."""

_GAP = "  "
_RULE = re.compile(r":?[-–—]+:?")
_CELL = re.compile(r"((?:`[^`\n]{1,200}`|\\\||[^|])*)\|")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_ALIGNABLE = re.compile(r"[^*_`~\[]*")
_ONE_COLUMN_EACH = re.compile(r"[ -\u024f€–—’]*")

Row = list[str]


@dataclass(frozen=True)
class Table:
    headings: Row
    rules: Row
    rows: list[Row]

    def aligned(self) -> str | None:
        """Return the table in columns for a fixed-width font, if it is narrow and has no markup."""
        lines = [self.headings, *self.rows]
        if any(len(line) != len(self.headings) for line in lines):
            return None
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        words = "".join(cell for line in lines for cell in line)
        is_plain = _ALIGNABLE.fullmatch(words) and _ONE_COLUMN_EACH.fullmatch(words)
        if not is_plain or sum(widths) + len(_GAP) * (len(widths) - 1) > SCREEN_WIDTH:
            return None
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(
            _GAP.join(map(_padded, line, widths, self.rules)).rstrip() for line in lines
        )

    def records(self) -> Iterator[tuple[str, list[str]]]:
        """Yield each row as a title, and a line for each further cell that names its column."""
        labels = [clipped(each.strip("*"), LONGEST_LABEL) for each in self.headings]
        if any(len(each) > LONGEST_LABEL for each in self.headings):
            yield " · ".join(self.headings), []
        for row in self.rows:
            title, *lines = (
                f"{labels[n]}: {cell}" if cell and n < len(labels) and labels[n] else cell
                for n, cell in enumerate(row)
            )
            yield title, [f"• {line}" for line in lines if line]


def separate(source: str) -> Iterator[str | Table]:
    """Yield the text's tables and the text around them, in order."""
    lines, done, at = source.split("\n"), 0, 0
    while at + 2 < len(lines):
        if not (all("|" in line for line in lines[at : at + 3]) and _begins_table(lines, at)):
            at += 1
            continue
        end = at + 3
        while end < len(lines) and _is_row(lines[end], like=lines[at + 2]):
            end += 1
        headings, rules, *rows = map(_cells, lines[at:end])
        rules += ["-"] * (len(headings) - len(rules))  # A small model miscounts the rules.
        yield "\n".join([*lines[done:at], ""])
        yield Table(headings, rules, [row for row in rows if not _is_divider(row)])
        yield "\n" if end < len(lines) else ""
        done = at = end
    yield "\n".join(lines[done:])


def _begins_table(lines: list[str], at: int) -> bool:
    rules = _cells(lines[at + 1])
    return all(map(_RULE.fullmatch, rules)) and min(len(rules), len(_cells(lines[at]))) > 1


def _is_row(line: str, like: str) -> bool:
    """Return whether a table goes on. If its rows begin with a bar, a line without one is prose."""
    return line.lstrip().startswith("|") if like.lstrip().startswith("|") else "|" in line


def _is_divider(row: Row) -> bool:
    """Return whether a row only draws a line. A single dash is a cell's value."""
    return all(len(cell) > 2 and _RULE.fullmatch(cell) for cell in row)


def _cells(line: str) -> Row:
    inner = line.strip().removeprefix("|")
    closed = inner if inner.endswith("|") and not inner.endswith("\\|") else f"{inner}|"
    return [
        _LINE_BREAK.sub("\n", cell.strip().replace("\\|", "|")) for cell in _CELL.findall(closed)
    ]


def _padded(cell: str, width: int, rule: str) -> str:
    return cell.rjust(width) if rule.endswith(":") and rule[0] != ":" else cell.ljust(width)
