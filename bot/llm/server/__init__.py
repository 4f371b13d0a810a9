"""This package implements `Model` on an OpenAI-compatible server.

The server needs to offer only `/models` and streaming `/chat/completions`.
"""

from bot.llm.server.model import ServerModel

__all__ = ["ServerModel"]
