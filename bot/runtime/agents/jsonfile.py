"""Reads and writes JSON files that people edit, and finds the line number of any value."""

import json
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

Where = Sequence[str | int]

# Strict JSON forbids a line break inside a string, but people write long prompts that way.
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,:]*")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{}]|\d+', re.DOTALL)

MAX_DEPTH = 100
MAX_DIGITS = 1000


def parse(source: str) -> Any:
    """Return the file's value, or raise `JSONDecodeError`."""
    depth = 0
    for token in _TOKEN.finditer(source):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if problem := f"nested over {MAX_DEPTH} deep" if depth > MAX_DEPTH else _flaw(token[0]):
            raise json.JSONDecodeError(problem, source, token.start())
    return _DECODER.decode(source)


def write(path: Path, values: object) -> None:
    write_text(path, json.dumps(values, indent=2, ensure_ascii=False) + "\n")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file atomically, so that a running bot never reads half of it."""
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}.new")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _flaw(token: str) -> str | None:
    """Return why a string or a number that JSON allows cannot be used."""
    if token.isdigit() and len(token) > MAX_DIGITS:
        return f"a number has over {MAX_DIGITS} digits"
    if "\\u" in token:
        with suppress(json.JSONDecodeError):  # The decoder reports this with the right line.
            if re.search("[\ud800-\udfff]", _DECODER.decode(token)):
                return "a \\u escape is only half of a character"
    return None


def line_of(source: str, where: Where) -> int:
    """Return the line of the value at the path `where`, or of its nearest existing parent."""
    position = _skip(source, 0)
    for key in where:
        inner = dict(_members(source, position)).get(key)
        if inner is None:
            break
        position = inner
    return source.count("\n", 0, position) + 1


def _members(source: str, start: int) -> Iterator[tuple[str | int, int]]:
    if source[start] not in "{[":
        return
    position, index = _skip(source, start + 1), 0
    while source[position] not in "}]":
        key: str | int = index
        if source[start] == "{":
            key, end = _DECODER.raw_decode(source, position)
            position = _skip(source, end)
        yield key, position
        position, index = _skip(source, _DECODER.raw_decode(source, position)[1]), index + 1


def _skip(source: str, position: int) -> int:
    gap = _BETWEEN.match(source, position)
    return gap.end() if gap else position
