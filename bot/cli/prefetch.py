"""Downloads the models while start.py compiles llama.cpp.

start.py may end this program at any moment. The bot then continues the downloads, and reports any
error that they meet.
"""

from bot import proxies
from bot.cli.settings import load
from bot.llm import catalogue, pull


def main() -> None:
    proxies.prepare()
    settings = load()
    names = settings.model or pull.preferred(settings.models).name, settings.encoder
    for entry in catalogue.everything():
        if entry.name in names:
            pull.download_ahead(entry, settings.models, print)


if __name__ == "__main__":
    main()
