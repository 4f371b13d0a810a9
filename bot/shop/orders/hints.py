"""An order's state makes some of the desk's intents unlikely."""

from collections.abc import Mapping

from bot.runtime.dialogue import phrases
from bot.runtime.intents.hints import latest_intent
from bot.runtime.tools.context import Context, ToolEnvironment, User
from bot.shop.orders import extract
from bot.shop.orders.ownership import owned
from bot.shop.parcels import Progress
from bot.shop.refunds import policy_file
from bot.shop.texts import t
from bot.store.database import Tx
from bot.store.tables import Run

UNLIKELY = {
    Progress.UNSHIPPED: {"claim": 0.1, "exchange": 0.1, "refund": 0.3},
    Progress.PARTLY_SHIPPED: {"change_order": 0.5},
    Progress.SHIPPED: {"change_order": 0.5},
    Progress.DELIVERED: {"cancel": 0.3, "change_order": 0.1, "order_status": 0.5},
}
SAME_TOPIC = 1e4
"""A message that only names an order, such as "no, I meant order 1002", has no topic of its own."""


async def from_order(environment: ToolEnvironment, tx: Tx, run: Run) -> Mapping[str, float]:
    """Return the hint for the order that a message names, if the customer has proved it theirs.

    Otherwise the order of the buttons would tell a stranger whether an order has been shipped.
    """
    ctx = Context(User.of(run), "", None, "", environment, tx)
    number = extract.order_number(run.input_text)
    if number and _is_only_an_order(run.input_text) and (intent := await latest_intent(tx, run)):
        return {intent: SAME_TOPIC}
    if not (order := number and await owned(tx, ctx, number)) or order.cancelled:
        return {}
    return UNLIKELY[order.progress(policy_file.today(ctx.home))]


def _is_only_an_order(text: str) -> bool:
    return all(t.has_word(x, "order") or not x.isalpha() for x in phrases.without_correction(text))
