"""Every tool and workflow of this installation, by name."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from bot.errors import OperatorError
from bot.runtime.tools.definition import Tool
from bot.runtime.workflows import Workflow


class ToolRegistry:
    def __init__(self, *modules: ModuleType) -> None:
        self.tools: dict[str, Tool[Any]] = {}
        self.workflows: dict[str, Workflow] = {}
        for module in modules:
            self.add(vars(module).values())

    def add(self, things: Iterable[object]) -> None:
        """Take the tools and workflows among these."""
        for thing in things:
            if isinstance(thing, Tool):
                if self.tools.setdefault(thing.name, thing) is not thing:
                    raise OperatorError(f"Two tools are named {thing.name}. Rename yours.")
            elif isinstance(thing, Workflow):
                if self.workflows.setdefault(thing.name, thing) is not thing:
                    raise OperatorError(f"Two workflows are named {thing.name}. Rename yours.")
                if thing.command and not re.fullmatch("[a-z0-9_]{1,32}", thing.name):
                    raise OperatorError(
                        f"/{thing.name} cannot be a command: use 1-32 of a-z, 0-9, _."
                    )


def load_plugins(folder: Path) -> list[ModuleType]:
    """Import the owner's Python files."""
    return [_load(path) for path in sorted(folder.glob("[!._]*.py"))]


def _load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"sportello_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise OperatorError(f"{path}, line {line}: {type(error).__name__}: {error}") from error
    return module
