"""Writes a new agents folder, and migrates the whole copies that the first release made."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bot.bundled import bundled
from bot.runtime.agents import jsonfile, overrides, shipped
from bot.runtime.agents.folder import INDEX, AgentFolder, JsonSource
from bot.runtime.agents.overrides import Values
from bot.runtime.agents.schema import Agent, BrokenAgent
from bot.runtime.agents.shipped import ShippedAgent
from bot.runtime.tools.registry import ToolRegistry

FORMAT = 2
"""An `agents.json` with this `format` has been migrated, so a whole file there stays whole."""
MIN_SHARE_OF_EXAMPLES = 0.1
"""A file with fewer of the shipped examples than this was written by the owner, not copied."""
_CASES, _FAQ = Path("evals/shop.jsonl"), Path("faq")
_FIRST_CASES_SHA256 = "69de1da43dfee4c595509334fd7cf1b286ed62ff43908c69afddd73456914016"
_REPLACE_A_PROCEDURE = "prompt", "tools", "intents", "documents"
_SHOW_A_COPIED_ENTRY = "description", "greeting", "image", "translations"
_SPLIT_FROM = {
    **dict.fromkeys(["claim", "cancel", "exchange", "change_order"], "refund"),
    **dict.fromkeys(["product", "discount", "invoice", "account"], "human"),
}
"""In the first release, the work of each of these intents was left to that older intent."""


def new_index() -> Values:
    entries = [_entry(name, each.entry["file"]) for name, each in shipped.agents().items()]
    return {"format": FORMAT, **shipped.index(), "agents": entries}


def create(path: Path) -> None:
    """Write a folder whose agents extend the shipped ones and override nothing."""
    shutil.copytree(bundled(shipped.FOLDER), path, copy_function=shutil.copyfile)
    jsonfile.write(path / INDEX, new_index())
    for name, agent in shipped.agents().items():
        jsonfile.write(path / agent.file, {"extends": name})


def migrate(path: Path, originals: Path) -> bool:
    """Reduce each copy of a shipped agent to the owner's edits. Return whether anything changed.

    Each file is copied to `originals` first. The index is written last, so a migration that was
    interrupted, or that met a broken file, is completed by a later call.
    """
    if path.resolve() == bundled(shipped.FOLDER).resolve():
        return False
    changes = dict(_changes(AgentFolder(path, ToolRegistry())))
    for file, values in changes.items():
        (originals / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path / file, originals / file)
        jsonfile.write(path / file, values)
    if changes and not (path / _FAQ).is_symlink():
        (path / _FAQ).mkdir(exist_ok=True)
    if changes and _sha256(path / _CASES) == _FIRST_CASES_SHA256:
        shutil.copyfile(bundled(shipped.FOLDER) / _CASES, path / _CASES)
    return bool(changes)


def _changes(folder: AgentFolder) -> Iterator[tuple[Path, Values]]:
    try:
        index = folder.json(INDEX)
        entries = folder.entries(index)
    except BrokenAgent:
        return
    if index.values.get("format") == FORMAT:
        return
    migrated, is_complete = list(index.values["agents"]), True
    for n, entry in enumerate(entries):
        if not (name := _origin(entry.values)):
            continue
        first, today = shipped.agents(shipped.FIRST_RELEASE)[name], shipped.agents()[name]
        try:
            own = folder.own_file(entry)
            folder.merged(Agent, entry, own)
        except BrokenAgent:
            is_complete = False
            continue
        if own.values == today.own:
            yield own.file, {"extends": name}
        elif _is_copy(own, entry, first):
            # In the first release, a key in the agent's own file hid the same key in its entry.
            visible = {key: value for key, value in first.own.items() if key not in entry.values}
            edits = overrides.between(visible, own.values)
            if unwanted := _unwanted_intents(first.own, own.values):
                edits.setdefault("without", {}).setdefault("intents", []).extend(unwanted)
            if "documents" in today.own and "documents" not in entry.values | own.values:
                edits |= {"documents": None} if _is_private(folder, today.own["documents"]) else {}
            yield own.file, {"extends": name, **edits}
        if any(entry.values.get(key, ...) == first.entry.get(key) for key in _SHOW_A_COPIED_ENTRY):
            base = today.entry if entry.values == today.entry else first.entry
            edits = overrides.between(base, entry.values)
            migrated[n] = _entry(name, entry.values["file"]) | edits
    if migrated != index.values["agents"] or any("extends" in each.values for each in entries):
        values = ({"format": FORMAT} if is_complete else {}) | index.values | {"agents": migrated}
        if values != index.values:
            yield INDEX, values


def _origin(entry: Values) -> str | None:
    """Return the id of the shipped agent that an entry may have been copied from."""
    if "extends" in entry:
        return None
    first = shipped.agents(shipped.FIRST_RELEASE)
    by_file = (name for name, agent in first.items() if agent.entry["file"] == entry.get("file"))
    return next(by_file, None) or next((name for name in first if name == entry.get("id")), None)


def _is_copy(own: JsonSource, entry: JsonSource, first: ShippedAgent) -> bool:
    """Return whether a file is still the shipped agent, so that shipped changes suit it.

    A persona that the owner gave another prompt, or tools, would be overruled by today's procedure.
    """
    if "extends" in own.values or own.file.suffix.lower() != ".json":
        return False
    if examples := _examples(first.own):
        return len(examples & _examples(own.values)) >= MIN_SHARE_OF_EXAMPLES * len(examples)
    before, now = first.entry | first.own, entry.values | own.values
    return all(now.get(key) == before.get(key) for key in _REPLACE_A_PROCEDURE)


def _unwanted_intents(first: Values, edited: Values) -> list[str]:
    """Return the new intents that would bring back a workflow that the owner had turned off."""
    before, now = (
        {each["id"]: each.get("workflow") for each in agent.get("intents") or ()}
        for agent in (first, edited)
    )
    changed = {name for name, workflow in before.items() if now.get(name) != workflow}
    return [new for new, old in _SPLIT_FROM.items() if old in changed and new not in now]


def _is_private(folder: AgentFolder, documents: str) -> bool:
    """Return whether this folder overlaps with the documents of an agent that is for admins."""
    shared = Path(documents)
    for entry in folder.entries(folder.json(INDEX)):
        with suppress(BrokenAgent):
            agent = folder.merged(Agent, entry, folder.own_file(entry))
            own = folder.inside(agent.documents) if agent.admins_only and agent.documents else None
            if own and (own.is_relative_to(shared) or shared.is_relative_to(own)):
                return True
    return False


def _examples(agent: Values) -> set[Any]:
    return {text for each in agent.get("intents") or () for text in each.get("examples") or ()}


def _entry(name: str, file: str) -> Values:
    return {"id": name, "extends": name, "file": file}


def _sha256(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
