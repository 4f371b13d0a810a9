"""Imports the owner's plugin files."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from bot.errors import OperatorError
from bot.runtime.plugins import tables
from bot.runtime.plugins.code import (
    LimitExceeded,
    PluginCode,
    PluginFault,
    UsageError,
    stack_of,
    type_and_message,
)
from bot.runtime.plugins.runner import call_now
from bot.runtime.plugins.settings import importing_from

IMPORT_SECONDS = 60.0
PACKAGE = "plugins"


def load_plugins(folder: Path) -> list[ModuleType]:
    """Import each file, and return its module and the folder's other modules that it imports.

    A failure stops the start, as the file may override a built-in name.
    """
    package, home = _new_package(folder), importing_from.set(folder.parent)
    try:
        for path in sorted(folder.glob("[!._]*.py")):
            _load(package, path)
    finally:
        importing_from.reset(home)
    return [sys.modules[name] for name in _imported()]


def follow_ups(module: ModuleType) -> Iterator[tuple[str, int]]:
    """Yield the name and line of each `Report(then="name")` that is spelt out in a plugin."""
    if not (module.__name__.startswith(f"{PACKAGE}.") and module.__file__):
        return
    for node in ast.walk(ast.parse(Path(module.__file__).read_bytes())):
        match node:
            case ast.Call(ast.Name("Report") | ast.Attribute(attr="Report"), given, named):
                for then in [*given[2:], *(each.value for each in named if each.arg == "then")]:
                    if isinstance(then, ast.Constant) and isinstance(then.value, str):
                        yield then.value, then.lineno


def _new_package(folder: Path) -> ModuleType:
    """Make the folder a package, in place of any that was imported before."""
    for name in _imported():
        del sys.modules[name]
    tables.clear()
    importlib.invalidate_caches()
    spec = ModuleSpec(PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    package = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return package


def _imported() -> list[str]:
    return [name for name in list(sys.modules) if name.startswith(f"{PACKAGE}.")]


def _load(package: ModuleType, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"{PACKAGE}.{path.stem}", path)
    assert spec and spec.loader
    if spec.name in sys.modules:  # Another plugin has imported it.
        return
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    setattr(package, path.stem, module)
    try:
        run = partial(spec.loader.exec_module, module)
        call_now(PluginCode("the file", path, 1), run, seconds=IMPORT_SECONDS)
    except PluginFault as fault:
        error = fault.__cause__
        assert error
        slow = f"it was still being imported after {IMPORT_SECONDS:g} s"
        problem = slow if isinstance(fault, LimitExceeded) else _problem(error, path.parent)
        raise OperatorError(f"{_place(error, path)}: {problem}") from error


def _place(error: BaseException, path: Path) -> str:
    """Name the innermost line of a plugin at which importing `path` failed."""
    places = [(frame.f_code.co_filename, line) for frame, line in stack_of(error)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 1))
    own = [place for place in places if Path(place[0]).is_relative_to(path.parent)]
    file, line = own[-1] if own else (path, 1)
    return f"{file}, line {line}"


def _problem(error: BaseException, folder: Path) -> str:
    match error:
        case UsageError():
            return str(error)
        case ModuleNotFoundError(name=str(name)) if (folder / f"{name}.py").exists():
            return f"{type_and_message(error)}. Import it as {PACKAGE}.{name}."
    return type_and_message(error)
