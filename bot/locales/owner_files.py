"""Reads and checks the catalogue files in the data folder.

A wrong entry is left out and named. The bot then uses the shipped text, so no mistake in these
files can stop a reply.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from string import Formatter
from typing import Any

from babel import Locale, localedata

from bot import locales
from bot.locales.catalogue import ENGLISH, flattened, placeholders, shipped

FOLDER = "locales"
MAX_BYTES = 1_000_000
MAX_TEXT_LENGTH = 3000
ESSENTIAL = {"amount", "code", "link", "title", "words"}
"""A text must keep these placeholders, or its message would be useless or misleading."""
_MAX_SUGGESTIONS = 20
"""A search for a similar key takes milliseconds, and the bot waits for it."""
_IGNORED = re.compile(r"(?i)^[._#~]|(~|\.bak|\.old|\.orig|\.md)$|^(thumbs\.db|desktop\.ini)$")


class _Mistake(Exception):
    """The message says what is wrong with a file or with one entry, and how to fix it."""


@dataclass
class OwnerFile:
    path: Path
    language: str | None = None
    """The language is None if the file could not be read at all."""
    entries: dict[str, Any] = field(default_factory=dict)
    """These are the valid entries."""
    mistakes: list[str] = field(default_factory=list)


def paths(home: Path) -> list[Path]:
    """Return the files that the owner seems to mean as catalogues, including misnamed ones."""
    try:
        return sorted(x for x in (home / FOLDER).iterdir() if not _IGNORED.search(x.name))
    except FileNotFoundError:
        return []
    except OSError:  # `read` reports why the folder cannot be listed.
        return [home / FOLDER]


def read(path: Path) -> OwnerFile:
    file = OwnerFile(path)
    try:
        language, tables = _language(path), _tables(path)
    except _Mistake as mistake:
        file.mistakes.append(str(mistake))
        return file
    file.language = language
    for key, entry in flattened(tables):
        if key not in shipped()[ENGLISH]:
            hint = _suggestion(key) if len(file.mistakes) < _MAX_SUGGESTIONS else ""
            file.mistakes.append(f"{key} is not a known key.{hint}")
            continue
        try:
            file.entries[key] = _checked(key, entry, language)
        except _Mistake as mistake:
            file.mistakes.append(f"{key} {mistake}")
    return file


def use(files: Iterable[OwnerFile]) -> None:
    locales.use({file.language: file.entries for file in files if file.language and file.entries})


def load(home: Path) -> list[OwnerFile]:
    """Read and use a data folder's files."""
    use(files := [read(path) for path in paths(home)])
    return files


def left_out_placeholders(file: OwnerFile) -> Iterator[str]:
    """Describe each valid text that lacks a placeholder of the shipped English one."""
    for key, entry in file.entries.items():
        if isinstance(entry, list):
            continue
        if lacking := _placeholders(shipped()[ENGLISH][key]) - _placeholders(entry):
            yield f"{key} leaves out {_listed(lacking)}"


def _language(path: Path) -> str:
    if path.name == FOLDER:
        raise _Mistake("it must be a folder that this account can read.")
    code = re.split("[-_. ]", path.name.lower())[0]
    names = {name.lower(): each for each, name in Locale(ENGLISH).languages.items()}
    if not localedata.exists(code):  # The name "Ga" is also the code of Irish.
        code = str(names.get(code, code))
    if not (re.fullmatch("[a-z]{2,3}", code) and localedata.exists(code)):
        raise _Mistake("its name must be a language's code, such as fr.toml for French.")
    if path.name.lower() != f"{code}.toml":
        raise _Mistake(f"it is not read under this name. Rename it {code}.toml.")
    return code


def _tables(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _Mistake(f"it is larger than {MAX_BYTES:,} bytes.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise _Mistake(f"it cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise _Mistake("it is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise _Mistake(f"it is not valid TOML: {error}.") from None


def _suggestion(key: str) -> str:
    known = shipped()[ENGLISH]
    in_a_table = [each for each in known if each.endswith(f".{key.lower()}")]
    meant = in_a_table or get_close_matches(key.lower(), known, 1, 0.8)
    return f" Did you mean {' or '.join(meant[:3])}?" if meant else ""


def _checked(key: str, entry: Any, language: str) -> Any:
    english = shipped()[ENGLISH]
    if isinstance(english[key], list):
        return _checked_words(entry)
    forms = entry if isinstance(entry, dict) else {"other": entry}
    known = Locale(language).plural_form.tags | {"other"}
    if "other" not in forms or not forms.keys() <= known:
        raise _Mistake(
            f"must have the plural form other, and may have only {', '.join(sorted(known))}."
        )
    for template in forms.values():
        _check_template(template, _placeholders(english[key]))
    return entry


def _checked_words(entry: Any) -> list[str]:
    if not (isinstance(entry, list) and all(isinstance(word, str) for word in entry)):
        raise _Mistake('must be a list of words, such as ["yes", "sure"].')
    if not all(word.strip().rstrip("*?").strip() for word in entry):
        raise _Mistake("has an empty word.")
    return [word.strip().lower() for word in entry]


def _check_template(template: Any, allowed: set[str]) -> None:
    if not isinstance(template, str):
        raise _Mistake("must be a text in double quotes.")
    if not re.sub(r"[\s\x00-\x1f\u200b-\u200f\u2060\ufeff]", "", template):
        raise _Mistake("is empty. To use the shipped text, remove the line.")
    if len(template) > MAX_TEXT_LENGTH:
        raise _Mistake(f"is longer than {MAX_TEXT_LENGTH:,} characters.")
    try:
        fields = [each[1:] for each in Formatter().parse(template) if each[1] is not None]
    except ValueError:
        raise _Mistake("has an unmatched brace. Write {{ or }} to show one.") from None
    for name, spec, conversion in fields:
        if name not in allowed or spec or conversion:
            written = f"{name}{f'!{conversion}' if conversion else ''}{f':{spec}' if spec else ''}"
            offer = f"It may have {_listed(allowed)}." if allowed else "It may have none."
            raise _Mistake(f"has the unknown placeholder {{{written}}}. {offer}")
    if lacking := (allowed & ESSENTIAL) - _placeholders(template):
        raise _Mistake(f"must keep {_listed(lacking)}.")


def _placeholders(entry: str | dict[str, str]) -> set[str]:
    """Return the placeholders of a text, or of any of its plural forms."""
    templates = [entry] if isinstance(entry, str) else entry.values()
    return {name for template in templates for name in placeholders(template)}


def _listed(names: set[str]) -> str:
    return ", ".join(f"{{{name}}}" for name in sorted(names))
