"""Imports the owner's plugin files."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

from bot.errors import OperatorError
from bot.runtime.plugins.code import (
    LimitExceeded,
    PluginCode,
    PluginFault,
    stack_of,
    type_and_message,
)
from bot.runtime.plugins.runner import call_now

IMPORT_SECONDS = 60.0
_PREFIX = "sportello_plugin_"


def load_plugins(folder: Path) -> list[ModuleType]:
    """Import each file. A failure stops the start, as the file may override a built-in name."""
    return [_load(path) for path in sorted(folder.glob("[!._]*.py"))]


def follow_ups(module: ModuleType) -> Iterator[tuple[str, int]]:
    """Yield the name and line of each `Report(then="name")` that is spelt out in a plugin."""
    if not (module.__name__.startswith(_PREFIX) and module.__file__):
        return
    for node in ast.walk(ast.parse(Path(module.__file__).read_bytes())):
        match node:
            case ast.Call(ast.Name("Report") | ast.Attribute(attr="Report"), given, named):
                for then in [*given[2:], *(each.value for each in named if each.arg == "then")]:
                    if isinstance(then, ast.Constant) and isinstance(then.value, str):
                        yield then.value, then.lineno


def _load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{_PREFIX}{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        run = partial(spec.loader.exec_module, module)
        call_now(PluginCode("the file", path, 1), run, seconds=IMPORT_SECONDS)
    except PluginFault as fault:
        error = fault.__cause__
        assert error
        lines = [line for frame, line in stack_of(error) if frame.f_code.co_filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None) or 1
        slow = f"it was still being imported after {IMPORT_SECONDS:g} s"
        problem = slow if isinstance(fault, LimitExceeded) else type_and_message(error)
        raise OperatorError(f"{path}, line {line}: {problem}") from error
    return module
