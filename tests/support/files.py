"""Files as people send them."""

from io import BytesIO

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
