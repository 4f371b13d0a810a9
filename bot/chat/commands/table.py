"""Every command and every kind of tap."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from bot.chat import access, admin_group, answering, conversations, handoff, requests, runs
from bot.chat.commands import facts, language, menu, recollection, rewinding, status
from bot.chat.privacy import export, forgetting
from bot.chat.visit import Handler, Visit
from bot.errors import OwnerError
from bot.locales import t
from bot.runtime.toolbox import Toolbox
from bot.store.tables import Verdict


@dataclass(frozen=True)
class Command:
    """Rights are the handler's to check. Who is shown it is the menu's to say."""

    handle: Handler
    leaves_question: bool = True

    async def run(self, visit: Visit, words: str) -> None:
        left = self.leaves_question and await runs.leave_question(visit)
        await self.handle(visit, words)
        if self in COMMANDS.values():  # A workflow goes on to speak for itself.
            if left:
                visit.reply(t("run.question_dropped"))
            await handoff.mention(visit)


COMMANDS: Mapping[str, Command] = {
    "start": Command(menu.start, leaves_question=False),
    "help": Command(menu.show_help),
    "agent": Command(conversations.agent_command),
    "new": Command(conversations.new),
    "chats": Command(conversations.chats_command),
    "stop": Command(runs.stop, leaves_question=False),
    "retry": Command(rewinding.retry),
    "undo": Command(rewinding.undo),
    "pin": Command(recollection.pin),
    "unpin": Command(recollection.unpin),
    "context": Command(recollection.context),
    "remember": Command(facts.remember),
    "memory": Command(facts.show),
    "trace": Command(runs.show_trace, leaves_question=False),
    "language": Command(language.command, leaves_question=False),
    "export": Command(export.export, leaves_question=False),
    "forget": Command(forgetting.forget),
    "pending": Command(requests.pending),
    "people": Command(access.list_people),
    "invite": Command(access.invite),
    "cards": Command(admin_group.toggle),
    "status": Command(status.show),
}

TAPS: Mapping[str, Handler] = {
    "agent": conversations.switch,
    "chats": conversations.page,
    "reopen": conversations.reopen,
    "answer": runs.answer,
    "stop": runs.stop_button,
    "decide": requests.decide,
    "choose": requests.choose,
    "amend": partial(requests.ask_admin, verdict=Verdict.APPROVED),
    "explain": partial(requests.ask_admin, verdict=Verdict.REJECTED),
    "withdraw": requests.withdraw,
    "answer_user": answering.answer_button,
    "send_reply": answering.send_reply,
    "drop_reply": answering.drop_reply,
    "hand_back": handoff.hand_back,
    "pending": requests.more_cards,
    "person": access.show_person,
    "role": admin_group.set_role,
    "facts": facts.turn_page,
    "language": language.choose,
    "erase": forgetting.erase,
    "keep": forgetting.keep,
}

WITHOUT_ACCESS = ("export", "forget", "erase", "keep")
"""Commands and taps about one's own data, which a stranger or a blocked person has too."""


def find(toolbox: Toolbox, name: str) -> Command | None:
    workflow = toolbox.workflows.get(name)
    if workflow and workflow.command:
        return Command(partial(runs.start_workflow, workflow=workflow))
    return COMMANDS.get(name)


def check_names(toolbox: Toolbox) -> None:
    for name, workflow in toolbox.workflows.items():
        if workflow.command and name in COMMANDS:
            raise OwnerError(f"/{name} is one of the bot's own commands. Rename your workflow.")
