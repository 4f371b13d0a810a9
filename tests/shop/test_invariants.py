"""Messages, taps, expiry, imports and restarts in any order, against the ledger's invariants."""

import asyncio
import itertools
from collections import Counter
from datetime import timedelta
from decimal import Decimal

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from bot.shop.orders.samples import EMAIL
from bot.shop.tables import Refund
from bot.store.tables import Approval, Run, RunState
from tests.support.bench import BotHarness
from tests.support.shop import PAY_AT_ONCE, change_order, expire, open_shop, quote
from tests.support.stripe_server import StripeServer

TOTAL = {"1001": 80, "1002": 120, "1003": 45}
DUE = {"1001": 80, "1002": 60, "1003": 0}
RESERVING = ("approved", "paid", "failed", "unknown")
FINAL = ("paid", "rejected", "expired", "cancelled")
WAYS = [[], ["Faulty", "Everything", "Done"], ["Only some", "Mug", "1", "Done"]]
POLICY = PAY_AT_ONCE + '[automatic]\nup_to = 30\ndaily_cap = 20\ncurrency = "EUR"'

customers, admins = st.sampled_from(["user", "other"]), st.sampled_from(["admin", "second_admin"])
numbers, places = st.sampled_from(list(TOTAL)), st.integers(0, 5)


class Desk(RuleBasedStateMachine):
    """Order 1001 is paid through Stripe, the others by hand."""

    def __init__(self, run, folder, stripe):
        super().__init__()
        self.run, self.stripe = run, stripe
        stripe.refunds.clear()
        stripe.faults.clear()
        self.shop = run(open_shop(BotHarness(folder), POLICY))
        run(change_order(self.shop, "1001", payment_id="pi_1"))
        self.shown, self.ended = [], {}

    def teardown(self):
        self.run(self.shop.stop())

    @initialize(faults=st.permutations(["drop", "refuse", "lose", None]))
    def begin_with_requests(self, faults):
        self.stripe.faults.extend(faults)
        self.request("other", "1002", WAYS[0])
        self.request("user", "1001", WAYS[0])

    @rule(who=customers, number=numbers, way=st.sampled_from(WAYS))
    def request(self, who, number, way):
        actor = getattr(self.shop, who)
        self.run(quote(actor, number))
        for label in [*way, "Request refund"]:
            if actor.button(label):
                self.run(actor.tap(label))

    @rule(
        who=customers | admins,
        words=st.sampled_from(["/refund 1002", EMAIL, "10", "500", "/stop", "/new", "/pending"]),
    )
    def say(self, who, words):
        self.run(getattr(self.shop, who).say(words))

    @rule(who=customers | admins, place=places)
    def tap(self, who, place):
        actor = getattr(self.shop, who)
        if keys := self.keys(actor):
            self.run(actor.press(keys[place % len(keys)]))
            self.run(actor.hear())

    @rule(who=customers | admins, place=st.integers(0, 200))
    def tap_an_old_or_anothers_button(self, who, place):
        if self.shown:
            self.run(getattr(self.shop, who).press(self.shown[place % len(self.shown)]))
            self.run(self.shop.channel.settle())

    @rule(who=admins, taps=st.lists(st.integers(0, 2), min_size=1, max_size=3))
    def work_through_cards(self, who, taps):
        for place in taps:
            self.tap(who, place)

    @rule(who=admins, amount=st.sampled_from(["10", "59,99", "500"]))
    def lower(self, who, amount):
        if (admin := getattr(self.shop, who)).button("Lower"):
            self.run(admin.tap("Lower"))
            self.run(admin.say(amount))

    @rule(place=places, restart=st.booleans())
    def both_admins_tap_at_once(self, place, restart):
        for admin, index in (self.shop.admin, 0), (self.shop.second_admin, place):
            if keys := self.keys(admin):
                self.run(admin.press(keys[index % len(keys)]))
        if restart:
            self.run(self.shop.restart())
        self.run(self.shop.channel.settle())

    @rule()
    def time_passes(self):
        self.run(expire(self.shop))

    @rule()
    def import_what_stripe_has_refunded(self):
        refunded = Decimal(self.stripe.refunded("pi_1")) / 100
        self.run(change_order(self.shop, "1001", refunded=refunded))

    def keys(self, actor):
        keys = [key.data for x in reversed(actor.messages) for row in x.buttons for key in row]
        self.shown += keys[:4]
        return keys

    @invariant()
    def the_ledger_holds(self):
        refunds = self.run(self.shop.rows(Refund))
        for number in TOTAL:
            own = [refund for refund in refunds if refund.order_id == number]
            held = [refund for refund in own if refund.status in RESERVING]
            assert sum(refund.amount for refund in held) <= TOTAL[number]
            assert sum(refund.amount for refund in held if not refund.claim) <= DUE[number]
            assert sum(refund.status == "pending" for refund in own) <= 1
        assert sum(refund.amount for refund in refunds if refund.automatic) <= 20
        for refund in refunds:
            events = Counter(entry.event for entry in refund.events)
            assert events["approved"] + events["rejected"] + events["expired"] <= 1
            assert events["approved"] == 1 or refund.status not in RESERVING
            assert 0 < refund.amount <= refund.events[0].amount
            # An admin may wrongly call an imported Stripe refund another one.
            assert refund.external_refunded == 0 or refund.order_id == "1001"
            assert self.ended.get(refund.id, refund.status) == refund.status
            if refund.status in FINAL:
                self.ended[refund.id] = refund.status

    @invariant()
    def stripe_paid_what_the_ledger_says_and_once(self):
        refunds = self.run(self.shop.rows(Refund))
        paid = [
            (r.reference, r.amount * 100) for r in refunds if r.status == "paid" and r.gateway_id
        ]
        sent = [(r["metadata"]["sportello_reference"], r["amount"]) for r in self.stripe.refunds]
        assert sorted(paid) == sorted(sent)

    @invariant()
    def every_open_refund_has_one_card(self):
        refunds, approvals = self.run(self.shop.rows(Refund)), self.run(self.shop.rows(Approval))
        steps = [approval.step for approval in approvals if approval.verdict == "pending"]
        steps = [step for step in steps if step.payload["name"] != "match_refund"]
        carded = [step.payload["arguments"].get("key", step.key) for step in steps]
        assert sorted(carded) == sorted(r.key for r in refunds if r.status not in FINAL)
        assert not [run for run in self.run(self.shop.rows(Run)) if run.state == RunState.FAILED]


def test_the_ledgers_invariants(tmp_path, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(0))
    folders = (tmp_path / str(number) for number in itertools.count())
    with asyncio.Runner() as runner:
        stripe = runner.run(StripeServer().__aenter__())
        stripe.add_payment("pi_1", 8000)
        for name, value in stripe.env.items():
            monkeypatch.setenv(name, value)

        @seed(6)
        def desk():
            return Desk(runner.run, next(folders), stripe)

        limits = settings(
            max_examples=8,
            stateful_step_count=20,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        try:
            run_state_machine_as_test(desk, settings=limits)
        finally:
            runner.run(stripe.__aexit__())
