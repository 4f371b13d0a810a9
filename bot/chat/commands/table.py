"""Maps each command and each button action to its handler."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from bot.chat import conversations, turns
from bot.chat.commands import (
    chats,
    comparing,
    continuing,
    facts,
    following,
    language,
    menu,
    model_context,
    offers,
    status,
    stopping,
    tracing,
    undoing,
)
from bot.chat.context import Handler, HandlerContext
from bot.chat.faq import browsing, drafts, suggesting
from bot.chat.handoff import answering, handoffs
from bot.chat.pending import listing, opening
from bot.chat.privacy import export, forget, one_conversation
from bot.chat.staff import admin_group, decisions, roles, teaching
from bot.locales import t
from bot.runtime.approvals import cards
from bot.runtime.dialogue import continuation, plans, procedure
from bot.runtime.faq.replies import FOLLOW
from bot.runtime.policies.ways_out import OTHER_TOPIC
from bot.runtime.tools.registry import ToolRegistry
from bot.runtime.workflows.definition import START
from bot.store.outbox import SHARE_CONTACT
from bot.store.tables import Verdict


@dataclass(frozen=True)
class Command:
    """A command's handler checks who may use it, and `menu` decides who sees it listed."""

    handle: Handler
    closes_question: bool = True
    """The command closes any question that waits for a typed answer."""
    about_own_data: bool = False
    """A stranger or a blocked person may use the command too."""
    mentions_handoff: bool = True
    """During a hand-off, the user is then reminded that their messages go to the admins."""

    async def run(self, ctx: HandlerContext, text: str) -> None:
        left = self.closes_question and await turns.close_questions(ctx)
        await self.handle(ctx, text)
        if self in COMMANDS.values():  # A workflow's command gets no extra notices.
            if left:
                ctx.reply(t("run.question_dropped"))
            if self.mentions_handoff:
                await handoffs.mention(ctx)


COMMANDS: Mapping[str, Command] = {
    "start": Command(menu.start, closes_question=False),
    "help": Command(menu.show_help),
    "agent": Command(conversations.agent_command),
    "new": Command(conversations.new),
    "chats": Command(chats.command),
    "compare": Command(comparing.command),
    "stop": Command(stopping.stop, closes_question=False),
    "retry": Command(undoing.retry),
    "undo": Command(undoing.undo),
    "pin": Command(model_context.pin),
    "unpin": Command(model_context.unpin),
    "context": Command(model_context.context),
    "remember": Command(facts.remember),
    "memory": Command(facts.show),
    "trace": Command(tracing.show_trace, closes_question=False),
    "language": Command(language.command, closes_question=False),
    "export": Command(export.command, closes_question=False, about_own_data=True),
    "forget": Command(forget.forget, about_own_data=True, mentions_handoff=False),
    "pending": Command(opening.command),
    "faq": Command(browsing.command),
    "people": Command(roles.list_people),
    "invite": Command(roles.invite),
    "cards": Command(admin_group.toggle),
    "examples": Command(teaching.command),
    "status": Command(status.show),
}

TAPS: Mapping[str, Handler] = {
    "agent": conversations.switch,
    "chats": chats.page,
    "reopen": chats.reopen,
    "rename": chats.rename,
    "save": chats.save,
    "delete": one_conversation.ask,
    one_conversation.DELETE: one_conversation.confirm,
    plans.COMPARE: comparing.offer,
    comparing.GIVE: comparing.give,
    continuation.CONTINUE: continuing.tap,
    "answer": turns.answer,
    START: offers.tap,
    SHARE_CONTACT: turns.cannot_share_contact,
    "stop": stopping.stop_button,
    FOLLOW: following.tap,
    OTHER_TOPIC: following.other_topic,
    procedure.SAY: turns.say,
    "try_again": turns.try_again,
    "decide": decisions.decide,
    "choose": decisions.choose,
    "amend": partial(decisions.ask_admin, verdict=Verdict.APPROVED),
    "explain": partial(decisions.ask_admin, verdict=Verdict.REJECTED),
    "show_card": decisions.show_card,
    "write": answering.ask,
    "withdraw": decisions.withdraw,
    "answer_user": answering.answer_button,
    "send_reply": answering.send_reply,
    "drop_reply": answering.drop_reply,
    "keep_reply": answering.keep_reply,
    "hand_back": handoffs.hand_back,
    teaching.TEACH: teaching.teach,
    teaching.TOPICS: teaching.show_topics,
    teaching.DISCARD: teaching.discard,
    cards.LIST: opening.show_page,
    listing.OPEN: opening.open_item,
    cards.NEXT: opening.open_next,
    opening.TAKE: opening.take,
    tracing.TRACE: tracing.show_for_card,
    handoffs.SEND_ENTRY: suggesting.send,
    drafts.SAVE: browsing.save_answer,
    drafts.EDIT: browsing.edit_answer,
    browsing.LIST: browsing.page,
    browsing.OPEN: browsing.open_entry,
    browsing.ADD: browsing.add,
    browsing.CHANGE: browsing.change,
    browsing.ASK_DELETE: browsing.ask_delete,
    browsing.DELETE: browsing.delete,
    "person": roles.show_person,
    "invite_staff": roles.invite_staff,
    "limit": roles.set_limit,
    "role": roles.set_role,
    "facts": facts.turn_page,
    "language": language.choose,
    "erase": forget.erase,
    "keep": forget.keep,
}

OWN_DATA_TAPS = "erase", "keep"
"""A stranger or a blocked person may tap these too."""


def find(registry: ToolRegistry, name: str) -> Command | None:
    """Return the command of this name. The owner's workflow comes before a built-in command."""
    for builtin in False, True:
        if (workflow := registry.workflow(name, builtin=builtin)) and workflow.command:
            return Command(partial(turns.start_workflow, workflow=workflow))
    return COMMANDS.get(name)
