"""Holds the steps that the tools which edit and import agents have in common."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bot.chat.context import Services
from bot.chat.conversations import start_parameter
from bot.locales import Text, joined, t
from bot.media import Unreadable
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import AgentError
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, require_admin

FILE_SECONDS = 90


@asynccontextmanager
async def reading(ctx: Context, ref: str) -> AsyncIterator[bytes]:
    """Download an admin's file. If the block cannot read it, refuse with the reason."""
    require_admin(ctx)
    try:
        data = await ctx.fetch(ref)
    except OSError:
        raise Refused(t("files.not_fetched")) from None
    try:
        yield data
    except Unreadable as error:
        raise Refused(error.text) from None


@asynccontextmanager
async def writing(ctx: Context) -> AsyncIterator[AgentFolder]:
    require_admin(ctx)
    try:
        async with ctx.write():  # The write lock keeps two admins from writing at once.
            yield ctx.service(Services).agents
    except (AgentError, OSError) as error:
        raise Refused(t("author.not_saved", problem=str(error))) from None


def saved(ctx: Context, agent: str) -> Text:
    bot = ctx.service(Services).mailbox.link
    link = t("author.link", link=f"{bot}?start={start_parameter(agent)}") if bot else None
    return joined([t("author.saved", id=agent), link])
