"""Files as people send them."""

import struct
import zipfile
import zlib
from io import BytesIO

import openpyxl
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    NameObject,
    NumberObject,
    StreamObject,
    TextStringObject,
)

from bot.runtime.actions import Attachment


def attach(bench, kind, data, name="", **more) -> Attachment:
    ref = f"file{len(bench.channel.files)}"
    bench.channel.files[ref] = data
    return Attachment(kind, ref, name, **{"size": len(data), **more})


def picture(colour="red", size=(64, 48), format="JPEG") -> bytes:
    file = BytesIO()
    Image.new("RGB", size, colour).save(file, format)
    return file.getvalue()


def png(width, height, depth=8, channels=1) -> bytes:
    """Return a black PNG. It is written row by row, because an odd shape would exhaust Pillow."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, {1: 0, 3: 2, 4: 6}[channels], 0, 0, 0)
    pixels = zlib.compress(bytes(height * (1 + (width * channels * depth + 7) // 8)), 1)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", pixels), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def xlsx(rows, **cells) -> bytes:
    """Return a workbook of these rows, and of further cells by address."""
    book, file = openpyxl.Workbook(), BytesIO()
    for row in rows:
        book.active.append(row)
    for address, value in cells.items():
        book.active[address] = value
    book.save(file)
    return file.getvalue()


def repeating_ods(rows, columns) -> bytes:
    """Return a tiny OpenDocument sheet in which one cell is repeated."""
    cell = f'<table:table-cell table:number-columns-repeated="{columns}" office:value-type="float"'
    content = (
        '<office:document-content><office:body><office:spreadsheet><table:table table:name="S">'
        f'<table:table-row table:number-rows-repeated="{rows}">{cell} office:value="1"/>'
        "</table:table-row></table:table></office:spreadsheet></office:body>"
        "</office:document-content>"
    )
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", content)
    return file.getvalue()


def pdf(*pages: str, password=None) -> bytes:
    """Return a PDF with one line on each page."""
    return typeset(*([line] for line in pages), password=password)


def _names(values) -> DictionaryObject:
    named = {k: NameObject(v) if type(v) is str else v for k, v in values.items()}
    return DictionaryObject({NameObject(key): value for key, value in named.items()})


def typeset(*pages, fields=None, password=None) -> bytes:
    """Return a PDF whose pages are lists of lines. A line that starts with `#` is set in bold.

    A line may also be a tuple of x, y and text, which places it on the page.
    The characters ﬁ, ﬂ and ﬀ are set as ligatures. `fields` gives the form's labels and values.
    """
    writer, file = PdfWriter(), BytesIO()
    glyphs = [NumberObject(1), *map(NameObject, ("/fi", "/fl", "/f_f"))]
    encoding = _names({"/BaseEncoding": "/WinAnsiEncoding", "/Differences": ArrayObject(glyphs)})
    common = {"/Type": "/Font", "/Subtype": "/Type1", "/Encoding": encoding}
    fonts = {
        key: _names(common | {"/BaseFont": name})
        for key, name in (("/F0", "/Helvetica"), ("/F1", "/Helvetica-Bold"))
    }
    for lines in pages:
        page, stream = writer.add_blank_page(595, 842), StreamObject()
        placed = [x if type(x) is tuple else (50, 800 - 15 * n, x) for n, x in enumerate(lines)]
        content = "".join(
            f"BT /F{line.count('#')} 11 Tf {x} {y} Td ({line.lstrip('#')}) Tj ET\n"
            for x, y, line in placed
        )
        stream.set_data(content.translate(str.maketrans("ﬁﬂﬀ", "\1\2\3")).encode("cp1252"))
        page[NameObject("/Resources")] = _names({"/Font": _names(fonts)})
        page.replace_contents(stream)
    widgets = ArrayObject()
    for label, value in (fields or {}).items():
        is_box = value.startswith("/")
        widget = {"/Subtype": "/Widget", "/FT": "/Btn" if is_box else "/Tx"}
        widget |= {
            "/T": TextStringObject(label),
            "/V": value if is_box else TextStringObject(value),
        }
        widgets.append(writer.add_annotation(0, _names(widget)).indirect_reference)
    writer.root_object[NameObject("/AcroForm")] = _names({"/Fields": widgets})
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file)
    return file.getvalue()


def docx(body: str) -> bytes:
    """Return a Word document with this XML as its body. The style `Titolo2` is a heading."""
    spaces = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="r"'
    style = '<w:style w:styleId="Titolo2"><w:name w:val="heading 2"/></w:style>'
    link = '<Relationship Id="rId1" Target="https://shop.example/form"/>'
    parts = {
        "word/document.xml": f"<w:document {spaces}><w:body>{body}</w:body></w:document>",
        "word/styles.xml": f"<w:styles {spaces}>{style}</w:styles>",
        "word/_rels/document.xml.rels": f"<Relationships>{link}</Relationships>",
    }
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()
