"""Installs the manual's example plugins, as they are printed."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def printed(words):
    """Return the one example of docs/tools.md that holds these words."""
    [source] = [each for each in examples("tools.md", "python") if words in each]
    return source


def write_plugin(home, name, source):
    path = home / "plugins" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)


def install(home, *names):
    for name in names:
        write_plugin(home, name, printed(f"# plugins/{name}\n"))
