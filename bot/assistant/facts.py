"""The workflows that remember, replace and forget a person's facts in plain words."""

from contextlib import suppress

from sqlalchemy import delete

from bot.api import Context, Flow, Text, joined, quoted, tool, workflow
from bot.assistant import wishes
from bot.assistant.fact_text import fact_in, stems
from bot.assistant.reminders.tools import read_replied_to
from bot.assistant.texts import t
from bot.chat.commands import facts
from bot.chat.context import Services
from bot.llm.model import ModelError
from bot.locales import t as common
from bot.runtime.agents.schema import FORGET
from bot.runtime.prompt import history
from bot.runtime.triggers import CLAUSE_END, Recogniser, own_words
from bot.store.database import Tx
from bot.store.tables import Fact, Run

MAY_CONTRADICT = 0.45
"""The user is asked about an older fact whose meaning is at least this close to the new one's."""
MAY_BE_MEANT = 0.3
"""A request to forget that shares no word with any fact offers those at least this close."""

Facts = list[tuple[int, str]]


@workflow()
def remember_fact(flow: Flow) -> Text | None:
    fact = fact_in(flow.goal) or flow.call(read_replied_to) or flow.ask(t("facts.what"))
    flow.say(flow.call(keep_fact, fact=fact))
    return _offer_to_replace(flow, fact)


@workflow()
def replace_fact(flow: Flow) -> Text | None:
    """Ask whether the fact that /remember has just stored replaces an older one."""
    return _offer_to_replace(flow, flow.goal)


@workflow()
def forget_fact(flow: Flow) -> Text:
    if not (kept := flow.call(list_facts)):
        return common("facts.none")
    subject = stems(flow.goal)
    exact = [fact for fact in kept if subject and subject == stems(fact[1])]
    if len(exact) == 1 and _says_forget_that(flow.goal):
        return _forget(flow, exact)
    likely = [fact for fact in kept if subject & stems(fact[1])]
    likely.sort(key=lambda fact: -len(subject & stems(fact[1])))
    if not likely and wishes.mentions("everything", flow.goal):
        return _forget_if_agreed(flow, kept, t("facts.forget_all", count=len(kept)))
    if not likely and subject:
        likely = flow.call(find_facts, like=flow.goal, at_least=MAY_BE_MEANT)
    if not (likely := likely if subject else kept[::-1]):
        return t("facts.not_found")
    if len(likely) == 1:
        return _forget_if_agreed(flow, likely, t("facts.forget_one", words=quoted(likely[0][1])))
    shown = dict(enumerate(likely[:2], 1))
    lines = [f"{n}. {quoted(text)}" for n, (_, text) in shown.items()]
    choices = {str(n): common("facts.delete", n=n) for n in shown} | {"no": t("facts.neither")}
    chosen = flow.choose(joined([t("facts.forget_which"), *lines]), choices, no="no")
    return t("facts.unchanged") if chosen == "no" else _forget(flow, [shown[int(chosen)]])


def _offer_to_replace(flow: Flow, fact: str) -> Text | None:
    if not (older := flow.call(find_facts, like=fact, at_least=MAY_CONTRADICT)[:1]):
        return None
    question = t("facts.replaces", words=quoted(older[0][1]))
    choices = {"replace": t("facts.replace"), "keep": t("facts.keep_both")}
    if flow.choose(question, choices, yes="replace", no="keep") == "keep":
        return t("facts.both_kept")
    return _forget(flow, older)


def _forget_if_agreed(flow: Flow, chosen: Facts, question: Text) -> Text:
    choices = {"forget": t("facts.forget"), "keep": t("facts.keep")}
    is_agreed = flow.choose(question, choices, yes="forget", no="keep") == "forget"
    return _forget(flow, chosen) if is_agreed else t("facts.unchanged")


def _forget(flow: Flow, chosen: Facts) -> Text:
    flow.call(delete_facts, ids=[fact_id for fact_id, _ in chosen])
    return t("facts.forgotten", words=", ".join(quoted(text) for _, text in chosen))


@tool(repeatable=True)
async def keep_fact(ctx: Context, fact: str) -> dict[str, str]:
    """Store a fact about the user."""
    async with ctx.write() as tx:
        await facts.keep(tx, ctx.user.id, fact)
        await _prepare_prompt(tx, ctx)
    return common("facts.kept", words=quoted(fact))


@tool(read_only=True)
async def list_facts(ctx: Context) -> Facts:
    """Return the user's facts, oldest first."""
    async with ctx.read() as tx:
        return [(fact.id, fact.text) for fact in await facts.of(tx, ctx.user.id)]


@tool(read_only=True)
async def find_facts(ctx: Context, like: str, at_least: float) -> Facts:
    """Return the user's other facts whose meaning is close to a text, closest first."""
    async with ctx.read() as tx:
        others = [x for x in await facts.of(tx, ctx.user.id) if x.text != facts.tidied(like)]
    scored: list[tuple[float, int, str]] = []
    if others:
        with suppress(ModelError):  # The encoder's failure is reported, and costs only a question.
            vectors = await ctx.service(Services).encoder.encode([like, *(x.text for x in others)])
            scores = vectors[1:] @ vectors[0]
            scored = [(score, x.id, x.text) for score, x in zip(scores, others, strict=True)]
    return [(n, text) for score, n, text in sorted(scored, reverse=True) if score >= at_least]


@tool(repeatable=True)
async def delete_facts(ctx: Context, ids: list[int]) -> None:
    """Delete some of the user's facts."""
    async with ctx.write() as tx:
        await tx.execute(delete(Fact).where(Fact.id.in_(ids), Fact.person_id == ctx.user.id))
        await _prepare_prompt(tx, ctx)


async def _prepare_prompt(tx: Tx, ctx: Context) -> None:
    """The facts open the prompt, so the model reads the conversation again while it is idle."""
    if conversation := (await tx.get_one(Run, ctx.run_id)).conversation:
        history.request_warmup(tx, conversation)


def _says_forget_that(message: str) -> bool:
    """Only a phrase such as "forget that I" is clear enough to delete a fact without asking."""
    return wishes.starts_clause("forget", own_words(message))


def _clauses_to_forget(words: str) -> list[str]:
    """The verb needs its object in the same clause. "Forget it, I am vegan" has none."""
    clauses = (x for x in CLAUSE_END.split(words) if not wishes.mentions("not_forgetting", x))
    return [x for x in clauses if wishes.starts_clause("forget_if_stored", x) and stems(x)]


def _says_forget(words: str) -> bool:
    return bool(_clauses_to_forget(words)) or _says_forget_that(words)


def _may_want_fact_forgotten(words: str) -> bool:
    has_cue = wishes.has_cue("forgetting", words) or wishes.has_cue("memory", words)
    return has_cue and not wishes.mentions("not_forgetting", words)


async def _is_about_a_fact(tx: Tx, run: Run) -> bool:
    """An unclear request counts only if it names a stored fact, which a group must not learn."""
    if _says_forget_that(run.input_text):
        return True
    # Another clause may give a reason: "Forget the bike, I have sold it".
    subjects = [stems(x) for x in _clauses_to_forget(own_words(run.input_text))]
    kept = await facts.of(tx, run.person_id) if run.chat.private else []
    return any(subject <= stems(fact.text) for subject in subjects for fact in kept)


FORGETTING = Recogniser(FORGET, _says_forget, _may_want_fact_forgotten, _is_about_a_fact)
