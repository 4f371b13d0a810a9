"""Every tool and workflow of this installation, by name."""

import re
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from bot.errors import OperatorError
from bot.runtime.plugins.loading import follow_ups
from bot.runtime.plugins.tables import Table
from bot.runtime.steps import CallStep
from bot.runtime.tools.definition import Tool
from bot.runtime.triggers import Recogniser
from bot.runtime.workflows.definition import Workflow
from bot.store.tables import Step


class ToolRegistry:
    """The registry holds the tools and workflows of the built-in modules and the owner's plugins.

    In an agent's file or a command, a name means the owner's tool or workflow if there is one, and
    otherwise the built-in one. A stored step or run records which of the two it uses, so an
    override never changes what a built-in workflow calls.
    """

    def __init__(self, *modules: ModuleType, tables: Sequence[type[Table]] = ()) -> None:
        self.tables = tables
        """These are the models of the plugins' own tables."""
        self.tools: dict[str, Tool[Any]] = {}
        self.workflows: dict[str, Workflow] = {}
        self.recognisers: dict[str, Recogniser] = {}
        self.awaited_prefixes: set[str] = set()
        """Tools with these prefixes may yet come, from MCP servers that have not answered."""
        self._tools: dict[tuple[str, bool], Tool[Any]] = {}
        self._workflows: dict[tuple[str, bool], Workflow] = {}
        for module in modules:
            self.add(vars(module).values())
        for module in modules:
            for name, line in follow_ups(module):
                if name and name not in self.workflows:
                    problem = f"then={name!r} names no workflow"
                    raise OperatorError(f"{module.__file__}, line {line}: {problem}.")

    def tool(self, name: str, *, builtin: bool) -> Tool[Any] | None:
        return self._tools.get((name, builtin))

    def tool_of(self, step: Step) -> Tool[Any] | None:
        """Return the tool that a step calls, unless it has been removed."""
        call = CallStep.of(step)
        return self.tool(call.name, builtin=call.builtin)

    def workflow(self, name: str, *, builtin: bool) -> Workflow | None:
        return self._workflows.get((name, builtin))

    def add(self, things: Iterable[object]) -> None:
        """Register the tools and workflows among these objects."""
        for thing in things:
            if isinstance(thing, Tool):
                if self.tool(thing.name, builtin=thing.builtin) not in (None, thing):
                    raise OperatorError(f"Two tools are named {thing.name}. Rename one.")
                self.put(thing)
            elif isinstance(thing, Workflow):
                if self.workflow(thing.name, builtin=thing.builtin) not in (None, thing):
                    raise OperatorError(f"Two workflows are named {thing.name}. Rename one.")
                if thing.command and not re.fullmatch("[a-z0-9_]{1,32}", thing.name):
                    raise OperatorError(
                        f"/{thing.name} cannot be a command: use 1-32 of a-z, 0-9, _."
                    )
                self.put(thing)
            elif isinstance(thing, Recogniser):
                self.recognisers[thing.workflow] = thing

    def put(self, thing: Tool[Any] | Workflow) -> None:
        """Register a tool or workflow, in place of an earlier version of it."""
        name = thing.name
        if isinstance(thing, Tool):
            self._tools[name, thing.builtin] = thing
            self.tools[name] = self.tool(name, builtin=False) or thing
        else:
            self._workflows[name, thing.builtin] = thing
            self.workflows[name] = self.workflow(name, builtin=False) or thing

    def builtin_workflows(self) -> list[Workflow]:
        return [each for each in self._workflows.values() if each.builtin]
