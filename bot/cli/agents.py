"""The `sportello agents` commands, which check and import agents, and manage intent examples."""

import asyncio
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.bundled import bundled
from bot.cli import home
from bot.cli.settings import Settings, load
from bot.errors import OperatorError

if TYPE_CHECKING:
    from bot.runtime.agents.folder import AgentFolder

app = typer.Typer(help="Check or import agents, and add intent examples.", no_args_is_help=True)


@app.command()
def check() -> None:
    """Report every error in the agents' files."""
    agents = folder(load())
    print(f"Agents: {agents.path}")
    print(f"The shipped agents that they can extend: {bundled('agents')}")
    problems = [*map(str, agents.problems()), *asyncio.run(_check_documents(agents))]
    for problem in problems:
        print(problem)
    if problems:
        raise typer.Exit(1)
    print(f"All {len(agents.summaries())} are valid.")


async def _check_documents(agents: "AgentFolder") -> list[str]:
    """Print how many entries each FAQ file gave, and return the problems."""
    from bot.locales import quoted
    from bot.runtime.faq.files import FaqFiles

    problems = []
    async for file in FaqFiles(agents).review():
        name = file.path.relative_to(agents.path)
        if file.problem:
            problems.append(f"{name} gave no text. {file.problem}")
        else:
            questions = sum(bool(entry.question) for entry in file.entries)
            entries = f"{len(file.entries)} {'entries' if file.entries[1:] else 'entry'}"
            print(f"{name}: {entries}, {questions} with a question or a heading")
            for question in file.unanswered:
                print(f"{name}: {quoted(question)} has no answer, so it is left out.")
    return problems


@app.command("import")
def import_card(
    file: Annotated[
        Path, typer.Argument(help="A character card, as JSON or PNG.", exists=True, dir_okay=False)
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Update the character that has the same name.")
    ] = False,
) -> None:
    """Add the character on a card as an agent."""
    from bot.locales import joined, quoted, t
    from bot.media import Unreadable, character_card, documents
    from bot.runtime.agents import card_import

    agents = folder(load())
    try:
        documents.check_size(file.stat().st_size)
        character = card_import.character_of(asyncio.run(character_card.read(file.read_bytes())))
    except Unreadable as error:
        raise OperatorError(f"{file} was not imported. {error.text['en']}") from None
    namesake = card_import.namesake(agents, character)
    if namesake and replace:
        card_import.replace(agents, agent := namesake, character, secrets.token_hex(8))
    else:
        agent = card_import.add(agents, character)
    print(f"{quoted(character.name)} is the agent {agent}.")
    if namesake and namesake != agent:
        print(f"The earlier {namesake} is unchanged. With --replace, a card updates it instead.")
    lines = character.report, t("author.saved", id=agent), card_import.audience(agents, agent)
    print(joined(lines)["en"])


@app.command()
def examples(
    accept: Annotated[
        list[int] | None, typer.Option(help="Accept the example with this number.")
    ] = None,
    discard: Annotated[
        list[int] | None, typer.Option(help="Delete the example with this number.")
    ] = None,
    learnt: Annotated[bool, typer.Option("--learnt", help="List the accepted examples.")] = False,
) -> None:
    """List the messages whose intent a user chose by button, to accept as new examples."""
    from bot.cli import examples

    settings = load()
    agents = folder(settings)
    asyncio.run(examples.review(settings, agents, accept or [], discard or [], learnt=learnt))


@app.command()
def learn(
    file: Annotated[Path, typer.Argument(help="JSON Lines or a sheet, with text and intent.")],
    agent: Annotated[str, typer.Option(help="An agent that has intents.")],
) -> None:
    """Add past tickets to an agent's intent examples."""
    from bot.cli import examples, models

    settings = load()
    learner = folder(settings).load(agent)
    labels = asyncio.run(examples.read_tickets(learner, file))
    asyncio.run(examples.learn(settings, learner, labels, models.encoder(settings)))


def folder(settings: Settings) -> "AgentFolder":
    """Open the agents folder outside a running bot. Tools are loaded only to check their names."""
    from bot.cli.app import open_registry
    from bot.runtime.agents.folder import AgentFolder

    async def read() -> AgentFolder:
        async with open_registry(settings.home) as registry:
            return AgentFolder(home.agents_folder(settings.home), registry)

    return asyncio.run(read())
