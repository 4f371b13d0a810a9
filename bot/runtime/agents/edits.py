"""Edits the agents' files, and keeps each value in the file where the owner put it."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from bot.runtime.agents import jsonfile, overrides
from bot.runtime.agents.folder import INDEX, INDEX_ONLY, AgentFolder, JsonSource, entry_id
from bot.runtime.agents.schema import AgentError, NoSuchAgent

Key = Literal["name", "description", "prompt", "greeting"]
LIMITS: dict[Key, int] = {"name": 40, "description": 200, "prompt": 16_000, "greeting": 4000}
"""A text that comes from the chat or from a character card may have this many characters."""
CHANGES_KEPT = 10
"""This many of an agent's changes can be undone."""


def create(
    folder: AgentFolder,
    name: str,
    description: str,
    prompt: str,
    *,
    own: overrides.Values | None = None,
    admins_only: bool = False,
) -> str:
    """Create an agent and return its id, which is derived from its name.

    `own` has more keys for its own file. If just such an agent exists, return its id instead.
    """
    folder, own = folder.on_disk(), {"prompt": prompt, **(own or {})}
    for summary in folder.summaries():
        if (summary.name, summary.description) == (name, description):
            with suppress(AgentError):
                if folder.load(summary.id).model_dump(include={*own}) == own:
                    return summary.id
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", plain))[:40] or "agent"
    ids = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
    taken = {summary.id.casefold() for summary in folder.summaries()}
    with _editing(folder, folder.json(INDEX)) as index:
        free = (id for id in ids if not (folder.path / f"prompts/{id}.json").exists())
        agent_id = next(id for id in free if id not in taken)
        file = f"prompts/{agent_id}.json"
        jsonfile.write(folder.path / file, own)
        entry = {"id": agent_id, "name": name, "description": description}
        audience = {"admins_only": True} if admins_only else {}
        index["agents"].append({**entry, "file": f"/agents/{file}", **audience})
    return agent_id


def delete(folder: AgentFolder, agent_id: str) -> None:
    """Move an agent's entry from `agents.json` to `deleted/`. Its other files stay."""
    folder = folder.on_disk()
    if folder.default_id().casefold() == agent_id.casefold():
        raise AgentError(f"{agent_id} is the default agent.")
    index = folder.json(INDEX)
    if its := [x.values for x in folder.entries(index) if entry_id(x) == agent_id.casefold()]:
        jsonfile.write(folder.path / "deleted" / f"{agent_id}.json", its[0])
        with _editing(folder, index) as values:
            values["agents"] = [each for each in values["agents"] if each not in its]


def save_image(folder: AgentFolder, jpeg: bytes) -> str:
    """Store an avatar under a name that replaces no other, and return the value for `image`."""
    file = f"images/{hashlib.sha256(jpeg).hexdigest()[:16]}.jpg"
    jsonfile.write_bytes(folder.path / file, jpeg)
    return f"/agents/{file}"


def change(folder: AgentFolder, agent_id: str, key: str, value: str | bool | None) -> None:
    """Set one key of an agent, and delete the translations of the old value. None removes it.

    A value that the agent would inherit anyway is not written, so later releases can improve it.
    """
    folder = folder.on_disk()
    entry, own = _parts(folder, agent_id)
    if key == "prompt" and own is None:
        jsonfile.write_text(folder.path / _file(folder, agent_id), f"{value}\n")
        return
    in_own = own and key in (*own.values, "prompt") and key not in INDEX_ONLY
    holder = own if own and in_own else entry
    is_inherited = value == _inherited(entry, own).get(key)
    with _editing(folder, holder) as values:
        values[key] = value
        if is_inherited and (holder is entry or key not in entry.values):
            del values[key]
    for part in filter(None, _parts(folder, agent_id)):
        if any(key in (texts or ()) for texts in (part.values.get("translations") or {}).values()):
            with _editing(folder, part) as values:
                for texts in filter(None, values["translations"].values()):
                    texts.pop(key, None)


def _inherited(entry: JsonSource, own: JsonSource | None) -> overrides.Values:
    listed, base = entry.extended(), own.extended() if own else None
    return (listed.entry if listed else {}) | (base.own if base else {})


class Change(BaseModel, frozen=True):
    """A change records a text that was replaced in the chat, so that it can be put back."""

    id: str
    key: str
    before: str | None
    translations: dict[str, str]
    """These are the translations of the text before, by language."""
    after: str


_CHANGES = TypeAdapter(list[Change])


def change_text(folder: AgentFolder, agent_id: str, key: str, text: str, change_id: str) -> None:
    """Change a text so that `undo` can put it back. A repeat with the same id records nothing."""
    agent = folder.on_disk().load(agent_id)
    changes = _changes(folder, agent_id)
    if all(each.id != change_id for each in changes):
        translated = {
            name: texts[key] for name, texts in agent.translations.items() if key in texts
        }
        before = getattr(agent, key)
        changes.append(
            Change(id=change_id, key=key, before=before, translations=translated, after=text)
        )
        _save_changes(folder, agent_id, changes[-CHANGES_KEPT:])
    change(folder, agent_id, key, text)


def last_change(folder: AgentFolder, agent_id: str) -> Change | None:
    """Return the newest change whose text is still in use. The owner may have edited the files."""
    agent = folder.on_disk().load(agent_id)
    changes = reversed(_changes(folder, agent_id))
    return next((x for x in changes if (getattr(agent, x.key, "") or "").strip() == x.after), None)


def undo(folder: AgentFolder, agent_id: str, change_id: str) -> None:
    """Put back the text and the translations that a change replaced, unless that is done."""
    folder, changes = folder.on_disk(), _changes(folder, agent_id)
    if not (undone := next((each for each in changes if each.id == change_id), None)):
        return
    change(folder, agent_id, undone.key, undone.before)
    present = folder.load(agent_id).translations
    missing = {
        language: text
        for language, text in undone.translations.items()
        if present.get(language, {}).get(undone.key) != text
    }
    if missing:
        entry, own = _parts(folder, agent_id)
        with _editing(folder, own if own and own.values.get("translations") else entry) as values:
            values["translations"] = values.get("translations") or {}
            for language, text in missing.items():
                values["translations"].setdefault(language, {})[undone.key] = text
    _save_changes(folder, agent_id, [each for each in changes if each is not undone])


def _changes(folder: AgentFolder, agent_id: str) -> list[Change]:
    try:
        return _CHANGES.validate_json(_changes_file(folder, agent_id).read_bytes())
    except (FileNotFoundError, ValidationError):
        return []


def _save_changes(folder: AgentFolder, agent_id: str, changes: list[Change]) -> None:
    jsonfile.write(_changes_file(folder, agent_id), _CHANGES.dump_python(changes))


def _changes_file(folder: AgentFolder, agent_id: str) -> Path:
    return folder.path / "changes" / f"{agent_id}.json"


def remove_example(folder: AgentFolder, agent_id: str, text: str) -> None:
    """Remove an accepted example from the agent's file, where the first release put it."""
    folder = folder.on_disk()
    with suppress(NoSuchAgent):
        for part in filter(None, _parts(folder, agent_id)):
            # Search every intent, because the owner may have moved the example.
            for n, intent in enumerate(part.values.get("intents") or ()):
                if text in (examples := intent.get("examples") or ()):
                    with _editing(folder, part) as values:
                        values["intents"][n]["examples"] = [x for x in examples if x != text]


def _parts(folder: AgentFolder, agent_id: str) -> tuple[JsonSource, JsonSource | None]:
    """Return an agent's entry in `agents.json`, and its own file, or None if that is not JSON."""
    file = _file(folder, agent_id)
    return folder.entry(agent_id), folder.json(file) if file.suffix.lower() == ".json" else None


def _file(folder: AgentFolder, agent_id: str) -> Path:
    file = folder.inside(folder.load(agent_id).file)
    assert file, "an agent whose file is outside the folder does not load"
    return file


@contextmanager
def _editing(folder: AgentFolder, part: JsonSource) -> Iterator[dict[str, Any]]:
    document = values = jsonfile.parse(part.source)
    for key in part.where:
        values = values[key]
    yield values
    jsonfile.write(folder.path / part.file, document)
