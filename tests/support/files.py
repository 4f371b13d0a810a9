"""Files as people send them."""

import struct
import zipfile
import zlib
from io import BytesIO

import openpyxl
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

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
    writer, file = PdfWriter(), BytesIO()
    font = _names({"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"})
    for words in pages:
        page, stream = writer.add_blank_page(595, 842), StreamObject()
        stream.set_data(f"BT /F1 12 Tf 50 800 Td ({words}) Tj ET".encode())
        page[NameObject("/Resources")] = _names({"/Font": _names({"/F1": font})})
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file)
    return file.getvalue()


def _names(values) -> DictionaryObject:
    named = {k: NameObject(v) if isinstance(v, str) else v for k, v in values.items()}
    return DictionaryObject({NameObject(key): value for key, value in named.items()})
