"""Parses a web page. Menus, scripts, comments and hidden notes are left out."""

import re
from typing import Any

from bot.media import Unreadable
from bot.media.encoding import encoding_of
from bot.media.formats import blocks
from bot.media.formats.blocks import BODY, BULLET, MARKED, Block

_LEVELS = {f"h{n}": n for n in range(1, 7)} | dict.fromkeys(("summary", "dt"), MARKED)
_SKIPPED = {
    *("head", "script", "style", "template", "noscript", "nav", "svg", "iframe", "select"),
    *("textarea", "del", "s", "strike", "dialog", "audio", "video"),
}
_SKIPPED_ROLES = "navigation", "banner", "contentinfo", "dialog", "search"
_INLINE = {
    *("a", "abbr", "b", "br", "code", "em", "font", "i", "img", "ins", "kbd", "mark", "small"),
    *("span", "strong", "sub", "sup", "time", "u", "bdi", "big", "cite", "label", "nobr", "q"),
    *("samp", "tt", "var", "wbr"),
}
TAGS = {
    *(*_LEVELS, *_SKIPPED, *_INLINE, "article", "aside", "blockquote", "body", "button", "center"),
    *("dd", "details", "div", "dl", "figure", "footer", "header", "hr", "html", "li", "main", "ol"),
    *("p", "pre", "section", "table", "tbody", "td", "th", "thead", "tr", "ul"),
} - {"audio", "label", "video"}
"""In Markdown, any other word between < and > is text, such as the placeholder <order number>."""
_PERMALINK_SIGNS = "#", "¶", "§", "🔗"
_ICON = re.compile(r"[-+×<>‹›»^⌃⌄−–＋➕➖\u2190-\u21ff\u25b2-\u25c5\u276e\u276f\s]+")
_ICON_FONT = re.compile(r"material-(icons|symbols)")
_ACCORDION_TITLE = re.compile(r"(accordion|toggle|faq|tab)[\w-]*[-_](title|question)(\s|$)")
_ACCORDION_BUTTON = re.compile(r"accordion|collaps|faq")
_PAGE_FOOTER = re.compile(r"((site|page|main|global|\S*section|\S*location)[-_]+)?footer.*")
_BANNER = re.compile(
    r"(cookie|consent|gdpr)s?[-_]*(notice|banner|bar|consent|law|popup|dialog|modal)"
    r"|onetrust|cookiebot|announcement-bar|breadcrumb"
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)


def read(data: bytes) -> list[Block]:
    return parse(data.decode(encoding_of(data), errors="replace"))


def parse(source: str) -> list[Block]:
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    if (root := etree.fromstring(source.encode(), parser)) is None:
        return []
    if parser.error_log.filter_types([etree.ErrorTypes.ERR_RESOURCE_LIMIT]):
        raise Unreadable("damaged")  # The tags are nested too deep, and the parser stopped there.
    return _Reader().read(next((x for x in root.iter("main") if not _is_hidden(x)), root))


class _Reader:
    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._runs: list[tuple[str, bool]] = []
        self._prefix = ""
        self._panels: set[str] = set()
        """These are the ids of the elements that an accordion's titles open."""

    def read(self, element: Any) -> list[Block]:
        self._children(element, BODY, bold=False)
        self._end_paragraph(BODY)
        return self._blocks

    def _children(self, element: Any, level: int, *, bold: bool) -> None:
        def add(text: str | None) -> None:
            keeps_lines = "pre" in (element.tag, getattr(element.getparent(), "tag", None))
            self._runs.append(
                ((text or "") if keeps_lines else re.sub(r"\s+", " ", text or ""), bold)
            )

        add(element.text)
        for child in element:
            self._element(child, level, bold=bold)
            add(child.tail)

    def _element(self, element: Any, level: int, *, bold: bool) -> None:
        tag = element.tag
        if level == BODY and _is_accordion_title(element):
            tag = "summary"
        self._panels.update(element.get("aria-controls", "").split())
        if tag not in _INLINE and tag not in _SKIPPED and level == BODY:
            self._end_paragraph(level)
        if self._is_skipped(element) or (tag in _INLINE and self._is_icon(element, level)):
            return
        if tag == "br":
            self._runs.append(("\n", bold))
        elif tag == "sup":
            self._runs.append((blocks.superscript(_text(element)), bold))
        elif tag in _INLINE or level != BODY:
            self._children(element, level, bold=bold or tag in ("b", "strong"))
            if level == BODY and (address := element.get("href")):
                self._runs.append((blocks.link_suffix(_text(element), address), bold))
        elif tag == "tr":
            cells = [_Reader().read(cell) for cell in element if not _is_hidden(cell)]
            self._blocks += blocks.table_row(cells)
        else:
            level = MARKED if tag == "button" else _LEVELS.get(tag, BODY)
            self._prefix = _list_marker(element) if tag == "li" else self._prefix
            self._children(element, level, bold=bold)
            self._end_paragraph(level)

    def _is_skipped(self, element: Any) -> bool:
        tag = element.tag
        if tag in _SKIPPED or element.get("role") in _SKIPPED_ROLES:
            return True
        if _is_around_content(element):
            return True
        if tag == "button":  # An accordion's question is a button.
            is_in_heading = next(element.iterancestors(*_LEVELS), None) is not None
            return not (is_in_heading or "?" in _text(element) or _is_accordion_title(element))
        if tag == "li" and len(element) == 1 and element[0].get("href", "").startswith("#"):
            return _text(element) == _text(element[0])  # This is a line of a table of contents.
        if tag == "a" and "#" in element.get("href", "") and _text(element) in _PERMALINK_SIGNS:
            return True
        if _is_hidden(element):
            # An accordion hides each answer until its question is tapped.
            last = self._blocks[-1] if self._blocks else Block("")
            is_panel = last.level != BODY and element.get("id") in self._panels
            is_answer = is_panel or last.level == MARKED or blocks.is_question(last.text)
            return tag in _INLINE or not is_answer
        return False

    def _is_icon(self, element: Any, level: int) -> bool:
        """Return whether an inline element is an icon, such as the "+" beside a question."""
        if element.get("aria-hidden") == "true" or _ICON_FONT.search(element.get("class", "")):
            return True
        if not _ICON.fullmatch(_text(element)):
            return False
        before = "".join(text for text, _ in self._runs).strip()
        if level != BODY:
            return not (before and (element.tail or "").strip())
        if (element.tail or "").strip() or element.getparent().tag in ("td", "th"):
            return False
        return not before or blocks.is_question(before)

    def _end_paragraph(self, level: int) -> None:
        if found := list(blocks.paragraph(self._runs, level, self._prefix)):
            self._blocks += found
            self._prefix = ""
        self._runs = []


def _is_accordion_title(element: Any) -> bool:
    tag, classes = element.tag, element.get("class", "")
    if tag == "label":  # An accordion without a script is opened by a checkbox.
        has_box = getattr(element.getprevious(), "tag", None) == "input"
        is_in_form = next(element.iterancestors("form"), None) is not None
        return blocks.is_question(_text(element)) or (has_box and not is_in_form)
    if tag == "button" and (element.get("aria-expanded") or _ACCORDION_BUTTON.search(classes)):
        return True
    if not (element.get("aria-controls") or _ACCORDION_TITLE.search(classes)):
        return False
    text = _text(element)
    is_in_sentence = tag in _INLINE and (element.tail or "").strip()
    holds_answer = re.search(r"[.?!]\s*\w|\.$", text) and not blocks.is_question(text)
    return tag == "button" or (tag in ("a", "div", "p") and not (is_in_sentence or holds_answer))


def _is_around_content(element: Any) -> bool:
    """Return whether an element is the page's header or footer, or a banner such as for cookies."""
    if element.tag not in ("header", "footer", "div", "section", "aside"):
        return False
    names = f"{element.get('id', '')} {element.get('class', '')}".casefold().split()
    is_edge = element.tag in ("header", "footer") or any(map(_PAGE_FOOTER.fullmatch, names))
    if is_edge:
        is_of_page = next(element.iterancestors("main", "article", "section"), None) is None
        is_around = is_of_page and not blocks.is_question(_text(element))
    else:
        is_around = any(map(_BANNER.match, names))
    if not is_around or element.tag in ("header", "footer"):
        return is_around
    # A page's wrapper can have such a class too, as in "footer-fixed".
    return sum(blocks.is_question(each.strip()) for each in element.itertext()) < 2


def _is_hidden(element: Any) -> bool:
    return element.get("hidden") is not None or bool(_HIDDEN_STYLE.search(element.get("style", "")))


def _text(element: Any) -> str:
    return "".join(element.itertext()).strip()


def _list_marker(item: Any) -> str:
    parent = item.getparent()
    if parent.tag != "ol":
        return BULLET
    start = parent.get("start", "")
    earlier = sum(1 for _ in item.itersiblings("li", preceding=True))
    return f"{(int(start) if start.isdecimal() else 1) + earlier}. "
