"""The order number and the email that a customer has given, wherever in the conversation."""

from dataclasses import dataclass

from bot.api import Context, tool
from bot.runtime import steps
from bot.runtime.dialogue import said
from bot.runtime.dialogue.said import Said
from bot.shop.orders import extract
from bot.shop.orders.ownership import is_my_order, prove_order
from bot.store.database import Tx
from bot.store.tables import Run


@dataclass(frozen=True)
class Clues:
    """Clues are what the customer typed. They prove nothing."""

    number: str | None = None
    email: str | None = None

    @classmethod
    def of(cls, text: str) -> "Clues":
        return cls(extract.order_number(text), extract.email_address(text))

    def or_else(self, older: "Clues") -> "Clues":
        return Clues(self.number or older.number, self.email or older.email)


@tool(read_only=True)
async def earlier_clues(ctx: Context) -> Clues:
    """Return the latest order number and email of the customer's conversation."""
    async with ctx.read() as tx:
        return await before(tx, await tx.get_one(Run, ctx.run_id))


async def before(tx: Tx, run: Run) -> Clues:
    """Return the clues of the runs that this one continues.

    An email that has been found wrong is left out, as using it again would cost another try.
    """
    clues, wrong = Clues(), set[str]()
    for earlier in await said.earlier_runs(tx, run):
        found = []
        for step, call in reversed(steps.calls(earlier)):
            if call.builtin and call.name in (is_my_order.name, prove_order.name):
                found.append(Clues(call.arguments.get("order"), call.arguments.get("email")))
                if step.result == "wrong" and "email" in call.arguments:
                    wrong.add(call.arguments["email"])
        own = Said.so_far(earlier)
        answers = [steps.answer_of(x)[0] for x in earlier.steps if steps.is_answered(x)]
        emails = [Clues(None, extract.email_address(x)) for x in (*own.remarks, *answers)]
        for each in *found, *reversed(emails), Clues.of(earlier.input_text):
            clues = clues.or_else(Clues(each.number) if each.email in wrong else each)
    return clues
