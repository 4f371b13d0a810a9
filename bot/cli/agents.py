"""`sportello agents`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import home
from bot.cli import settings as owner

if TYPE_CHECKING:
    from bot.runtime.agents.folder import AgentFolder

app = typer.Typer(help="Check the agents, and teach them.", no_args_is_help=True)


@app.command()
def check() -> None:
    """Report every fault in the agents' files."""
    agents = folder(owner.load())
    print(f"Agents: {agents.path}")
    problems = list(agents.problems())
    for problem in problems:
        print(problem)
    if problems:
        raise typer.Exit(1)
    print(f"All {len(agents.summaries())} are sound.")


@app.command()
def examples(
    accept: Annotated[list[int] | None, typer.Option(help="Add it to its agent's file.")] = None,
    discard: Annotated[list[int] | None, typer.Option(help="Forget it.")] = None,
) -> None:
    """List what people meant by their own taps, to accept by number as new examples."""
    from bot.cli import examples

    settings = owner.load()
    asyncio.run(examples.review(settings, folder(settings), accept or [], discard or []))


def folder(settings: owner.Settings) -> "AgentFolder":
    """For reading agents outside a running bot: their tools are known by name only."""
    from bot.cli.app import open_registry
    from bot.runtime.agents.folder import AgentFolder

    async def read() -> AgentFolder:
        async with open_registry(settings.home) as registry:
            return AgentFolder(home.agents_folder(settings.home), registry)

    return asyncio.run(read())
