"""Reads the agents folder. An edit takes effect on the next message."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from json import JSONDecodeError
from pathlib import Path
from stat import S_ISREG
from typing import Any, TypeVar

from pydantic import ValidationError

from bot.runtime.agents import jsonfile, overrides, shipped
from bot.runtime.agents.file_cache import FileCache
from bot.runtime.agents.jsonfile import Where
from bot.runtime.agents.overrides import Values
from bot.runtime.agents.schema import (
    Agent,
    AgentError,
    AgentSummary,
    BrokenAgent,
    NoSuchAgent,
    ToolsNotReady,
)
from bot.runtime.tools.registry import ToolRegistry

INDEX = Path("agents.json")
MAX_FILE_BYTES = 1_000_000
INDEX_ONLY = ("id", "name", "description", "image", "file")

_CLUTTER = re.compile(r"(?i)(^|/)([.~]|__MACOSX/|[^/]*_files/|thumbs\.db$|desktop\.ini$)|~$")
"""Systems and editors leave such files, and a browser saves a page's pictures in such a folder."""

L = TypeVar("L", bound=AgentSummary)


@dataclass(frozen=True)
class JsonSource:
    """A JSON object with its file and its position there, so that an error can name a line."""

    file: Path
    source: str
    where: Where
    values: dict[str, Any]

    def broken(self, problem: str, *where: str | int) -> BrokenAgent:
        line = jsonfile.line_of(self.source, [*self.where, *where]) if self.source else 1
        return BrokenAgent(self.file, line, problem)

    def extended(self) -> shipped.ShippedAgent | None:
        """Return the shipped agent that these values override, if they name one."""
        if (name := self.values.get("extends")) is None:
            return None
        if not isinstance(name, str) or name not in shipped.agents():
            known = ", ".join(shipped.agents())
            raise self.broken(f'"extends" must be one of the shipped agents: {known}', "extends")
        return shipped.agents()[name]


class AgentFolder:
    def __init__(self, path: Path, registry: ToolRegistry) -> None:
        self.path = path
        self._registry = registry
        self._cache = FileCache()

    def on_disk(self) -> "AgentFolder":
        """Return a view that shows the files only as they are now. Edits must start from it."""
        return AgentFolder(self.path, self._registry)

    def default_id(self) -> str:
        return self._cache.get("default", self._default_id)

    def _default_id(self) -> str:
        index = self._index()
        ids = [entry_id(entry) for entry in self.entries(index)]
        default = str(index.values.get("default", ids[0] if ids else ""))
        if default.casefold() not in ids:
            raise index.broken(f'"default" is {default!r}, which is no agent\'s id', "default")
        return default

    def summaries(self) -> list[AgentSummary]:
        """Return every valid entry of `agents.json`, without reading any agent's own file."""
        valid: dict[str, AgentSummary] = {}
        for entry in self.entries(self._index()):
            with suppress(BrokenAgent):
                valid.setdefault(entry_id(entry), self.merged(AgentSummary, entry))
        return list(valid.values())

    def summary(self, agent_id: str) -> AgentSummary:
        key = "summary", agent_id.casefold()
        return self._cache.get(key, lambda: self.merged(AgentSummary, self.entry(agent_id)))

    def load(self, agent_id: str) -> Agent:
        key = "agent", agent_id.casefold()
        return self._cache.get(key, lambda: self._agent(self.entry(agent_id)))

    def valid(self, summaries: Iterable[AgentSummary]) -> Iterator[Agent]:
        """Load and yield the given agents, skipping any that is broken or missing."""
        for summary in summaries:
            with suppress(AgentError):
                yield self.load(summary.id)

    def avatar(self, summary: AgentSummary) -> Path | None:
        path = self.inside(summary.image) if summary.image else None
        return self.path / path if path and _is_file(self.path / path) else None

    def documents(self, agent: Agent) -> list[Path]:
        """Return the files in the agent's `documents` folder. A link among them may lead out."""
        with suppress(OSError):
            if folder := self._documents_folder(agent):
                files = (x for x in folder.rglob("*") if _is_file(x) or not x.exists())
                return sorted(x for x in files if not _CLUTTER.search(str(x.relative_to(folder))))
        return []

    def _documents_folder(self, agent: Agent) -> Path | None:
        folder = self.inside(agent.documents) if agent.documents else None
        return self.path / folder if folder and os.path.isdir(self.path / folder) else None  # noqa: PTH112

    def problems(self) -> Iterator[AgentError]:
        try:
            entries = self.entries(self.json(INDEX))
        except BrokenAgent as error:
            yield error
            return
        try:
            self.default_id()
        except BrokenAgent as error:
            yield error
        seen: set[str] = set()
        for entry in entries:
            if entry_id(entry) and entry_id(entry) in seen:
                yield entry.broken(f"an earlier agent has the id {entry_id(entry)!r} too", "id")
            seen.add(entry_id(entry))
            try:
                agent = self._agent(entry)
            except BrokenAgent as error:
                yield error
            else:
                if agent.image and not self.avatar(agent):
                    yield entry.broken(f"the image {agent.image} does not exist", "image")
                is_named = "documents" in entry.values | self.own_file(entry).values
                if is_named and agent.documents and not self._documents_folder(agent):
                    problem = f"{agent.documents} is no folder in the agents folder"
                    yield self._broken(entry, problem, ["documents"])

    def entry(self, agent_id: str) -> JsonSource:
        for entry in self.entries(self._index()):
            if entry_id(entry) == agent_id.casefold():
                return entry
        raise NoSuchAgent(agent_id)

    def _index(self) -> JsonSource:
        self.entries(index := self.json(INDEX))
        return index

    def entries(self, index: JsonSource) -> list[JsonSource]:
        agents = index.values.get("agents")
        if not isinstance(agents, list):
            raise index.broken('"agents" must be a list', "agents")
        return [
            JsonSource(INDEX, index.source, ("agents", n), entry if isinstance(entry, dict) else {})
            for n, entry in enumerate(agents)
        ]

    def own_file(self, entry: JsonSource) -> JsonSource:
        """Read the file that an entry names. A file that is not JSON is all prompt."""
        summary = self.merged(AgentSummary, entry)
        file = self.inside(summary.file)
        if file is None:
            raise entry.broken(f"{summary.file} is outside the agents folder", "file")
        if not _is_file(self.path / file):
            raise entry.broken(f"the file {summary.file} does not exist", "file")
        if file.suffix.lower() != ".json":
            return JsonSource(file, "", (), {"prompt": self._text(file)})
        own = self.json(file)
        if "admins_only" in own.values:
            raise own.broken('"admins_only" belongs in agents.json', "admins_only")
        return own

    def merged(self, model: type[L], entry: JsonSource, own: JsonSource | None = None) -> L:
        """Merge and validate an agent's parts. An error names the file and line of the value."""
        values = _values(entry, own)
        try:
            return model.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = list(first["loc"])
            if first["type"] == "misspelt":
                where.append(first["ctx"]["key"])
            part, own_where = _locate(where, values, entry, own)
            name = ".".join(map(str, [*own_where, *where[len(own_where) :]]))
            problem = " is missing" if first["type"] == "missing" else f": {first['msg']}"
            raise part.broken(f'"{name}"{problem}', *own_where) from error

    def _agent(self, entry: JsonSource) -> Agent:
        summary = self.merged(AgentSummary, entry)
        if summary.image and not self.inside(summary.image):
            raise entry.broken(f"{summary.image} is outside the agents folder", "image")
        own = self.own_file(entry)
        agent = self.merged(Agent, entry, own)
        for name in set(agent.tools) - self._registry.tools.keys():
            if name.startswith(tuple(self._registry.awaited_prefixes)):
                raise ToolsNotReady(own.file, 1, f"the MCP server of {name!r} has not answered")
        for problem, where in self._unknown_names(agent):
            raise self._broken(entry, problem, where)
        return agent

    def _broken(self, entry: JsonSource, problem: str, where: Where) -> BrokenAgent:
        own = self.own_file(entry)
        part, own_where = _locate(where, _values(entry, own), entry, own)
        return part.broken(problem, *own_where)

    def _unknown_names(self, agent: Agent) -> Iterator[tuple[str, Where]]:
        for key, known in ("tools", self._registry.tools), ("workflows", self._registry.workflows):
            for n, name in enumerate(getattr(agent, key)):
                if name not in known:
                    near = "".join(f"; {each}?" for each in get_close_matches(name, known, 1))
                    yield f"{name!r} is not among this bot's {key}{near}", (key, n)
        for name, phrases in agent.triggers.items():
            if name not in self._registry.workflows:
                yield f"{name!r} is not among this bot's workflows", ("triggers", name)
            elif not (phrases or name in self._registry.recognisers):
                yield f"{name!r} needs a phrase that starts it", ("triggers", name)
        for n, name in enumerate(agent.answer_from):
            if name not in agent.tools:
                yield f'{name!r} is not in this agent\'s "tools"', ("answer_from", n)
        for n, intent in enumerate(agent.intents):
            if intent.workflow and intent.workflow not in agent.workflows:
                problem = f'{intent.workflow!r} is not in this agent\'s "workflows"'
                yield problem, ("intents", n, "workflow")
            if intent.search and not (agent.documents or agent.extends):
                yield 'there are no "documents" to search', ("intents", n, "search")
            if intent.id in [earlier.id for earlier in agent.intents[:n]]:
                yield f"an earlier intent has the id {intent.id!r} too", ("intents", n, "id")

    def inside(self, raw_path: str) -> Path | None:
        """Return a path relative to the agents folder, or None if it leads outside that folder.

        Symbolic links are followed before the check.
        """
        if "\0" in raw_path:
            return None
        folder = self.path.resolve()
        named = folder / raw_path.replace("\\", "/").removeprefix("/agents/")
        self._cache.depend_on(named)  # It may be a link, which can be pointed elsewhere.
        path = Path(os.path.realpath(named))
        return path.relative_to(folder) if path.is_relative_to(folder) else None

    def _text(self, file: Path) -> str:
        self._cache.depend_on(self.path / file)
        try:
            found = (self.path / file).stat()
            if not S_ISREG(found.st_mode):  # Reading a named pipe would wait for ever.
                raise BrokenAgent(file, 1, "this is not an ordinary file")
            if found.st_size > MAX_FILE_BYTES:
                raise BrokenAgent(file, 1, f"the file is over {MAX_FILE_BYTES:,} bytes")
            return (self.path / file).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise BrokenAgent(file, 1, f"the file cannot be read: {error.strerror}") from error
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise BrokenAgent(file, line, "this is not UTF-8; save the file as UTF-8") from error

    def json(self, file: Path) -> JsonSource:
        source = self._text(file)
        try:
            values = jsonfile.parse(source)
        except JSONDecodeError as error:
            raise BrokenAgent(file, error.lineno, f"this is not JSON: {error.msg}") from error
        if not isinstance(values, dict):
            raise BrokenAgent(file, 1, "the file must hold one object, in { }")
        return JsonSource(file, source, (), values)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)


def entry_id(entry: JsonSource) -> str:
    return str(entry.values.get("id", "")).casefold()


def _values(entry: JsonSource, own: JsonSource | None) -> Values:
    """Merge the shipped agent, the entry and the agent's own file, in rising order of priority."""
    listed, base = entry.extended(), own.extended() if own else None
    given = {k: v for k, v in own.values.items() if k not in INDEX_ONLY} if own else {}
    inherited = listed.entry if listed else {}
    if not base:
        return (overrides.applied(inherited, entry.values) if listed else entry.values) | given
    values = overrides.applied(inherited | base.own, entry.values, given)
    intents, workflows = values.get("intents"), values.get("workflows", [])
    if isinstance(intents, list) and isinstance(workflows, list):
        # If the owner has taken a workflow away, the shipped intents that start it are left out.
        barred = [
            (each["id"], each["workflow"])
            for each in base.own.get("intents", ())
            if "workflow" in each and each["workflow"] not in workflows
        ]
        values["intents"] = [
            each
            for each in intents
            if not (isinstance(each, dict) and (each.get("id"), each.get("workflow")) in barred)
        ]
    return values


def _locate(
    where: Where, values: Values, entry: JsonSource, own: JsonSource | None
) -> tuple[JsonSource, Where]:
    """Return the owner's part that holds most of a path in the merged values, and its own path."""
    found = [(part, overrides.locate(where, values, part.values)) for part in (own, entry) if part]
    return max(found, key=lambda each: len(each[1]))
