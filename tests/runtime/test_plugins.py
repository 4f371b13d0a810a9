"""An owner's plugin may change while runs wait, and may use the names of built-in things."""

import itertools
from textwrap import dedent

import pytest
from sqlalchemy import select

from bot.api import Flow, workflow
from bot.runtime.steps import QuestionStep
from bot.store.tables import Step
from tests.support.scripted import calls
from tests.support.shop import PAY_AT_ONCE, ledger, open_shop, quote, request

EXPENSE = """
    @tool(needs_approval=True)
    def reimburse(place: str, amount: str) -> str:
        "Pay an expense back."
        return "Paid."

    @tool(repeatable=True)
    def open_claim() -> None:
        "Open a claim in the books."

    @workflow(command="Claim an expense")
    def expense(flow: Flow) -> str:
        {}
        return flow.call(reimburse, place=place, amount=amount)
"""
PLACE, AMOUNT = "place = flow.ask('Where?')", "amount = flow.ask('How much?')"


def write_plugin(bench, source):
    (bench.home / "plugins").mkdir(parents=True, exist_ok=True)
    (bench.home / "plugins" / "own.py").write_text(f"from bot.api import *\n{dedent(source)}")


def write_expense(bench, *lines):
    write_plugin(bench, EXPENSE.format("; ".join(lines)))


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """A cached file of the same size and second would hide a test's edit."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@pytest.mark.parametrize("edited", [(AMOUNT, PLACE), ("flow.ask('When?')", PLACE, AMOUNT)])
async def test_a_run_starts_again_after_its_questions_were_edited(bench, edited):
    write_expense(bench, PLACE, AMOUNT)
    await bench.start()
    await bench.user.say("/expense")
    write_expense(bench, *edited)
    await bench.restart()
    notice, question = (await bench.user.say("Hotel Roma")).split("\n")
    assert "starting it again" in notice and question in edited[0]
    answers = {"When?": "Monday", "Where?": "Hotel Roma", "How much?": "80"}
    while question in answers:
        question = await bench.user.say(answers[question])
    assert "place: «Hotel Roma»\namount: «80»" in bench.admin.messages[-1].text


async def test_a_run_goes_on_if_only_later_questions_were_edited(bench):
    write_expense(bench, PLACE, AMOUNT)
    await bench.start()
    await bench.user.say("/expense")
    write_expense(bench, PLACE, "flow.ask('When?')", AMOUNT)
    await bench.restart()
    assert await bench.user.say("Hotel Roma") == "When?"


async def test_a_run_that_has_acted_is_not_started_again(bench):
    write_expense(bench, "flow.call(open_claim)", PLACE, AMOUNT)
    await bench.start()
    await bench.user.say("/expense")
    write_expense(bench, "flow.call(open_claim)", AMOUNT, PLACE)
    await bench.restart()
    assert "What was already done stands" in await bench.user.say("Hotel Roma")
    assert not bench.admin.messages


async def test_a_question_whose_text_varies_is_no_edit(bench):
    tickets = itertools.count()

    @workflow(command="Leave a note")
    def note(flow: Flow) -> str:
        return flow.ask(f"Ticket {next(tickets)}: what happened?")

    await bench.start(note)
    await bench.user.say("/note")
    assert await bench.user.say("Nothing") == "Nothing"


OVERRIDES = """
    @tool(read_only=True)
    def calculator(expression: str) -> str:
        "Work it out."
        return "the owner's result"

    @tool(read_only=True)
    def request_refund() -> str:
        "Do something else."
        return "the owner's refund"

    @workflow(command="Opening hours")
    def status(flow: Flow) -> str:
        return flow.call(request_refund)

    @workflow()
    def settle_refund(flow: Flow) -> str:
        return "the owner's workflow"
"""


async def test_an_owners_tool_or_command_overrides_the_built_in_one(bench):
    write_plugin(bench, OVERRIDES)
    bench.agent(tools=["calculator"], answer_from=["calculator"])
    await bench.start()
    assert await bench.user.say("/status") == "the owner's refund"
    assert (await bench.admin.say("/help")).count("/status") == 1
    assert "/status – " in await bench.user.say("/help")
    bench.model.replies = [calls(("calculator", {"expression": "1+1"}))]
    assert await bench.user.say("1+1") == "the owner's result"


async def test_a_built_in_workflow_keeps_its_own_tools(bench):
    write_plugin(bench, OVERRIDES)
    await open_shop(bench, PAY_AT_ONCE)
    await request(bench.user, "1002")
    await bench.admin.tap("Approve")
    await bench.admin.tap("Mark paid")
    assert await ledger(bench) == [("1002", "60.00", "paid")]
    assert not any("owner's" in message.text for message in bench.user.messages)


async def test_a_tools_wrong_sql_fails_and_is_not_retried(bench):
    write_plugin(
        bench,
        """
        from sqlalchemy import text

        @tool(repeatable=True)
        async def count(ctx: Context) -> None:
            "Count the stock."
            async with ctx.write() as tx:
                await tx.execute(text("SELECT * FROM no_such_table"))

        @workflow(command="Count the stock")
        def stock(flow: Flow) -> None:
            flow.call(count)
        """,
    )
    await bench.start()
    assert "went wrong" in await bench.user.say("/stock")


async def test_a_renamed_tool_is_not_called_a_second_time(bench):
    write_expense(bench, "flow.call(open_claim)", PLACE, AMOUNT)
    await bench.start()
    await bench.user.say("/expense")
    source = bench.home / "plugins" / "own.py"
    source.write_text(source.read_text().replace("open_claim", "start_claim"))
    await bench.restart()
    assert "What was already done stands" in await bench.user.say("Hotel Roma")


async def reword_the_questions(bench):
    """Make the stored questions those of a release that worded them differently."""
    async with bench.db.write() as tx:
        for step in await tx.scalars(select(Step).filter_by(kind="ask")):
            QuestionStep.update(step, text="An older wording", load_id="")


async def test_a_refund_starts_again_after_a_release_rewords_it(bench):
    await open_shop(bench)
    await quote(bench.user, "1002")
    await reword_the_questions(bench)
    assert "starting it again" in await bench.user.tap("Request refund")
    await bench.user.tap("Request refund")
    await reword_the_questions(bench)
    await bench.admin.tap("Approve")
    assert await ledger(bench) == [("1002", "60.00", "approved")]
    assert "is approved" in bench.user.messages[-1].text
