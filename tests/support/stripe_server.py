"""Stripe's refund API on loopback, as its documentation describes it.

async with StripeServer() as stripe:
    stripe.add_payment("pi_1", 12000)
    stripe.faults.append("lose")
    ...  # stripe.env, stripe.refunds, stripe.refunded("pi_1")

Besides payment_server's faults: "pending", "failed", and "error" (pay, then answer 500).
"""

from aiohttp import web

from tests.support.payment_server import PaymentServer

KEY = "sk_test_loopback"


def error(status, message, code=None, kind="invalid_request_error"):
    body = {"error": {"type": kind, "code": code, "message": message}}
    return web.json_response(body, status=status)


class StripeServer(PaymentServer):
    def __init__(self):
        super().__init__()
        self.payments = {}
        self.refunds = []
        self.forbidden = ()
        """The resources, such as "charges", that a restricted key may not read."""
        self.idempotency_keys = {}
        """Each key maps to its first request and response. Stripe forgets them after 24 hours."""

    @property
    def env(self):
        return {"SPORTELLO_STRIPE_URL": self.url, "SPORTELLO_STRIPE_KEY": KEY}

    def add_payment(self, id, amount, currency="eur", taken=None):
        """A charge or a PaymentIntent, by its prefix. Amounts are in minor units."""
        kind = "payment_intent" if id.startswith("pi_") else "charge"
        self.payments[id] = {"id": id, "object": kind, "amount": amount, "currency": currency}
        key = "amount_received" if kind == "payment_intent" else "amount_captured"
        self.payments[id][key] = amount if taken is None else taken

    def dashboard_refund(self, payment, amount, status="succeeded"):
        refund = {
            "id": f"re_{len(self.refunds) + 1}",
            "object": "refund",
            "amount": amount,
            "currency": self.payments[payment]["currency"],
            self.payments[payment]["object"]: payment,
            "metadata": {},
        }
        self.refunds.append(refund)
        self.settle(refund, status)
        return refund

    def settle(self, refund, status):
        refund["status"] = status
        refund["pending_reason"] = "processing" if status == "pending" else None
        refund["failure_reason"] = "expired_or_canceled_card" if status == "failed" else None

    def refunded(self, payment):
        live = (r for r in self._of(payment) if r["status"] not in ("failed", "canceled"))
        return sum(refund["amount"] for refund in live)

    def _of(self, payment):
        return [r for r in self.refunds if payment in (r.get("charge"), r.get("payment_intent"))]

    def _routes(self):
        return [
            web.get("/v1/{kind:charge|payment_intent}s/{id}", self._retrieve),
            web.get("/v1/{kind:charge|payment_intent}s", self._list),
            web.get("/v1/refunds", self._list),
            web.post("/v1/refunds", self._create),
        ]

    def _authenticate(self, request):
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        masked = f"{given[:8]}****{given[-4:]}"
        if given == KEY and any(each in request.path for each in self.forbidden):
            return error(403, "The provided key does not have the required permissions")
        return None if given == KEY else error(401, f"Invalid API Key provided: {masked}")

    def _named(self, fields):
        for kind in ("charge", "payment_intent"):
            if (payment := self.payments.get(fields.get(kind))) and payment["object"] == kind:
                return payment
        return None

    async def _retrieve(self, request):
        if payment := self._named({request.match_info["kind"]: request.match_info["id"]}):
            return web.json_response(payment)
        return error(404, "No such payment", "resource_missing")

    async def _list(self, request):
        if [*request.query] == ["limit"]:
            return web.json_response({"object": "list", "data": [], "has_more": False})
        if not (payment := self._named(request.query)):
            return error(400, "No such payment", "resource_missing")
        found = self._of(payment["id"])[::-1]
        if after := request.query.get("starting_after"):
            found = found[[refund["id"] for refund in found].index(after) + 1 :]
        limit = min(int(request.query.get("limit", 10)), 100)
        page = {"data": found[:limit], "has_more": len(found) > limit}
        return web.json_response({"object": "list", "url": "/v1/refunds", **page})

    async def _create(self, request):
        form = dict(await request.post())
        key = request.headers["Idempotency-Key"]
        if key in self.idempotency_keys:
            return self._replay(form, *self.idempotency_keys[key])

        def pay(fault):
            response = self._refund(form, fault)
            self.idempotency_keys[key] = form, response
            return response

        if not (self.faults and self.faults[0] == "drop"):
            self.idempotency_keys[key] = form, None
        return await self._with_fault(request, pay)

    def _replay(self, form, first_form, response):
        if response is None:
            return error(409, "Another request is using this key", "idempotency_key_in_use")
        if form != first_form:
            return error(400, "This key was used with other parameters", kind="idempotency_error")
        return web.json_response(text=response.text, status=response.status)

    def _refund(self, form, fault):
        if not (payment := self._named(form)):
            return error(400, "No such payment", "resource_missing")
        if fault == "refuse":
            return error(400, "This charge is disputed", "charge_disputed")
        left = payment["amount"] - self.refunded(payment["id"])
        amount = int(form.get("amount", left))
        if not left:
            return error(400, "This charge has already been refunded", "charge_already_refunded")
        if payment["currency"] in ("bhd", "jod", "kwd", "omr", "tnd") and amount % 10:
            return error(400, "The last digit of this currency's amounts must be 0")
        if not 0 < amount <= left:
            return error(400, "The amount is greater than what is left of the charge")
        status = fault if fault in ("pending", "failed") else "succeeded"
        refund = self.dashboard_refund(payment["id"], amount, status)
        refund["metadata"] = {k[9:-1]: v for k, v in form.items() if k.startswith("metadata[")}
        if fault == "error":
            return error(500, "Something went wrong", kind="api_error")
        return web.json_response(refund)
