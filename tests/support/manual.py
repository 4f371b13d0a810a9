"""Installs the manual's example plugins, as they are printed."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECIPES = "guides/plugin-recipes.md"


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def printed(words):
    """Return the one plugin recipe that holds these words."""
    [source] = [each for each in examples(RECIPES, "python") if words in each]
    return source


def write_plugin(home, name, source):
    path = home / "plugins" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)


def install(home, *names):
    for name in names:
        write_plugin(home, name, printed(f"# plugins/{name}\n"))
