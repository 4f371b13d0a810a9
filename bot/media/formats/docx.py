"""Parses a Word document. Comments, hidden text and tracked deletions are left out."""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bot.media import Unreadable
from bot.media.formats import blocks
from bot.media.formats.blocks import BODY, BULLET, Block

_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_CHARACTERS = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_REMOVED = "del", "moveFrom"
_HIDING_FORMATS = "vanish", "strike", "dstrike"


def read(data: bytes) -> list[Block]:
    if not data.startswith(b"PK") and _ENCRYPTED in data:
        raise Unreadable("locked")
    with zipfile.ZipFile(BytesIO(data)) as archive:
        return _Document(archive).read()


class _Document:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        def part(name: str) -> Element:
            exists = name in archive.namelist()
            return ElementTree.fromstring(archive.read(name)) if exists else Element("absent")

        # Word on the web calls the main part document2.xml.
        name = min(x[5:] for x in archive.namelist() if re.fullmatch(r"word/document\d*\.xml", x))
        self._root = part(f"word/{name}")
        self._styles = {_attribute(each, "styleId"): each for each in part("word/styles.xml")}
        self._links = {x.get("Id"): x.get("Target", "") for x in part(f"word/_rels/{name}.rels")}

    def read(self) -> list[Block]:
        return list(self._blocks(self._root))

    def _blocks(self, parent: Element) -> Iterator[Block]:
        for element in parent:
            if _tag(element) == "p":
                yield from self._paragraph(element)
            elif _tag(element) == "tr":
                yield from blocks.table_row([list(self._blocks(cell)) for cell in element])
            elif _tag(element) not in _REMOVED:
                yield from self._blocks(element)

    def _paragraph(self, paragraph: Element) -> Iterator[Block]:
        style_id = _attribute(paragraph.find("{*}pPr/{*}pStyle"), "val")
        style = self._styles.get(style_id, Element("absent")) if style_id else Element("absent")
        # A style's id is translated, as in "Titolo1", but a built-in style's name is not.
        name = (_attribute(style.find("{*}name"), "val") or style_id).lower()
        if name.startswith("toc"):
            return
        heading = re.fullmatch(r"heading ?([1-6])|title", name)
        is_listed = any(x.find("{*}pPr/{*}numPr") is not None for x in (paragraph, style))
        level = int(heading[1] or 1) if heading else BODY
        runs = list(self._runs(paragraph, style))
        yield from blocks.paragraph(runs, level, BULLET if is_listed else "")
        boxes = paragraph.findall(".//{*}Choice//{*}txbxContent")
        yield from (block for box in boxes for block in self._blocks(box))

    def _runs(self, parent: Element, style: Element) -> Iterator[tuple[str, bool]]:
        for element in parent:
            if _tag(element) == "r":
                own = self._styles.get(_attribute(element.find("{*}rPr/{*}rStyle"), "val") or "-")
                formats = [each for each in (element, own, style) if each is not None]
                if not any(_is_on(name, formats) for name in _HIDING_FORMATS):
                    yield _text(element, formats), _is_on("b", formats)
            elif _tag(element) not in _REMOVED:
                yield from (runs := list(self._runs(element, style)))
                if _tag(element) == "hyperlink":
                    address = self._links.get(_attribute(element, "id"), "")
                    yield blocks.link_suffix("".join(text for text, _ in runs), address), False


def _text(run: Element, formats: list[Element]) -> str:
    text = "".join(x.text or "" if _tag(x) == "t" else _CHARACTERS.get(_tag(x), "") for x in run)
    return blocks.superscript(text) if _value("vertAlign", formats) == "superscript" else text


def _is_on(name: str, formats: list[Element]) -> bool:
    return _value(name, formats) not in (None, "0", "false", "off")


def _value(name: str, formats: list[Element]) -> str | None:
    """Return the value of a property, such as bold, in the first of the formats that sets it."""
    found = (each.find(f"{{*}}rPr/{{*}}{name}") for each in formats)
    return next((_attribute(each, "val") for each in found if each is not None), None)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _attribute(element: Element | None, name: str) -> str:
    values = {} if element is None else element.attrib
    return next((value for key, value in values.items() if key.endswith(f"}}{name}")), "")
