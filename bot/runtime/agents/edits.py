"""Edits the agents' files, and keeps each value in the file where the owner put it."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from bot.runtime.agents import jsonfile
from bot.runtime.agents.folder import INDEX, AgentFolder, JsonSource
from bot.runtime.agents.schema import AgentError, NoSuchAgent


def create(folder: AgentFolder, name: str, description: str, prompt: str) -> str:
    """Create an agent and return its id, which is derived from its name.

    If an agent with the same name, description and prompt exists, return that agent's id instead.
    """
    for summary in folder.summaries():
        if (summary.name, summary.description) == (name, description):
            with suppress(AgentError):
                if folder.load(summary.id).prompt == prompt:
                    return summary.id
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", plain))[:40] or "agent"
    ids = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
    taken = {summary.id.casefold() for summary in folder.summaries()}
    with _editing(folder, folder.json(INDEX)) as index:
        free = (id for id in ids if not (folder.path / f"prompts/{id}.json").exists())
        agent_id = next(id for id in free if id not in taken)
        file = f"prompts/{agent_id}.json"
        _replace(folder.path / file, _dumped({"prompt": prompt}))
        entry = {"id": agent_id, "name": name, "description": description}
        index["agents"].append(entry | {"file": f"/agents/{file}"})
    return agent_id


def change(folder: AgentFolder, agent_id: str, key: str, value: str | bool) -> None:
    """Set one key of an agent, and delete the translations of the old value."""
    entry, own = _parts(folder, agent_id)
    if key == "prompt" and own is None:
        _replace(folder.path / _file(folder, agent_id), f"{value}\n")
        return
    in_own = own and key in own.values and key not in ("name", "description")
    with _editing(folder, own if own and in_own else entry) as values:
        values[key] = value
    for part in filter(None, _parts(folder, agent_id)):
        if any(key in texts for texts in (part.values.get("translations") or {}).values()):
            with _editing(folder, part) as values:
                for texts in values["translations"].values():
                    texts.pop(key, None)


def add_example(folder: AgentFolder, agent_id: str, intent_id: str, text: str) -> Path:
    """Add an example to an intent, and return the path of the file that was changed."""
    return _examples(folder, agent_id, intent_id, lambda old: [*dict.fromkeys([*old, text])])


def remove_example(folder: AgentFolder, agent_id: str, text: str) -> None:
    with suppress(NoSuchAgent):
        # Search every intent, because the owner may have moved the example.
        for intent in folder.load(agent_id).intents:
            if text in intent.examples:
                _examples(folder, agent_id, intent.id, lambda old: [x for x in old if x != text])


def _examples(
    folder: AgentFolder, agent_id: str, intent_id: str, edit: Callable[[list[str]], list[str]]
) -> Path:
    entry, own = _parts(folder, agent_id)
    holder = own if own and "intents" in own.values else entry
    with _editing(folder, holder) as values:
        intent = next((i for i in values.get("intents", []) if str(i["id"]) == intent_id), None)
        if intent is None:
            raise holder.broken(f"there is no intent {intent_id!r} any more", "intents")
        intent["examples"] = edit(intent.get("examples") or [])
    return folder.path / holder.file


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
    _replace(folder.path / part.file, _dumped(document))


def _dumped(values: object) -> str:
    return json.dumps(values, indent=2, ensure_ascii=False) + "\n"


def _replace(path: Path, text: str) -> None:
    """Write a file atomically, so that a running bot never reads half of it."""
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_suffix(".new")
    temporary.write_text(text, encoding="utf-8")
    temporary.replace(path)
