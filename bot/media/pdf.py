"""This program reads a PDF from standard input and prints its text.

Its arguments are the limits on pages, characters and bytes of memory. If the PDF is refused, the
program prints a `Reason` and exits with status 1.
"""

import resource
import sys
from contextlib import suppress
from io import BytesIO

import psutil

from bot.media import Unreadable

MAX_CPU_SECONDS = 120
"""This limit stops the parser if the bot is killed and so cannot enforce its own time-out."""


def text_of(data: bytes, max_pages: int, max_length: int) -> str:
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("locked")
    if len(reader.pages) > max_pages:
        raise Unreadable("pages")
    text = ""
    for page in reader.pages:
        text += f"{page.extract_text()}\n\n"
        if len(text) > max_length:
            raise Unreadable("pages")
    return text


def _limit(kind: int, value: int) -> None:
    # The call fails if a lower hard limit already applies, or if the system has no such limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (value, value))


def main(max_pages: int, max_length: int, max_memory: int) -> int:
    _limit(resource.RLIMIT_CPU, MAX_CPU_SECONDS)
    # The address space that Python starts with differs between systems, so it is not counted.
    _limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + max_memory)
    try:
        text = text_of(sys.stdin.buffer.read(), max_pages, max_length)
    except Unreadable as error:
        reason = error.reason
    except MemoryError:
        reason = "memory"
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        return 0
    sys.stdout.write(reason)
    return 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
