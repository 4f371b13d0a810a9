"""WooCommerce's REST API on loopback, as its documentation and source describe it.

async with WooServer() as woo:
    woo.add_order("1002", "anna@example.com", "120.00", date_completed="2026-03-01T10:00:00")
    woo.faults.append("lose")
    ...  # woo.env, woo.refunds, woo.refunded("1002")

It has no idempotency: the same request twice pays twice. It takes Basic authentication, as a
shop does over HTTPS. Besides payment_server's faults: "die" (PHP stops between saving the refund
and paying it), "cut off" (the shop loses its gateway), "notice" (pay; PHP spoils the JSON).
"""

import base64
import json
from decimal import Decimal

from aiohttp import web

from tests.support.payment_server import PaymentServer

KEY, SECRET = "ck_loopback", "cs_loopback"
ORDERS = "/wp-json/wc/v3/orders"
TRACKED = "/wp-json/wc-shipment-tracking/v3/orders"


def error(status, code, message):
    body = {"code": code, "message": message, "data": {"status": status}}
    return web.json_response(body, status=status)


def refusal(message):
    return error(500, "woocommerce_rest_cannot_create_order_refund", message)


def paged(request, found):
    size, page = int(request.query.get("per_page", 10)), int(request.query.get("page", 1))
    if size > 100:
        return error(400, "rest_invalid_param", "Invalid parameter(s): per_page")
    headers = {"X-WP-Total": str(len(found)), "X-WP-TotalPages": str(-(-len(found) // size))}
    return web.json_response(found[::-1][(page - 1) * size : page * size], headers=headers)


class WooServer(PaymentServer):
    def __init__(self):
        super().__init__()
        self.orders = {}
        """By id."""
        self.refunds = []
        self.fulfillments = None
        """Lists by order id, or None while that feature is off."""
        self.shipments = {}
        """The Shipment Tracking extension's lists by order id, or None if it refuses the key."""
        self.notes = {}
        """Lists by order id, oldest first."""

    @property
    def env(self):
        names = ("SPORTELLO_WOO_URL", "SPORTELLO_WOO_KEY", "SPORTELLO_WOO_SECRET")
        return dict(zip(names, (self.url, KEY, SECRET), strict=True))

    def add_order(self, number, email, total, **fields):
        """Paid by card and not yet shipped, unless `fields` say otherwise."""
        order = {
            "id": fields.get("id") or int(number),
            "number": number,
            "status": "completed" if fields.get("date_completed") else "processing",
            "currency": "EUR",
            "total": total,
            "shipping_total": "0.00",
            "shipping_tax": "0.00",
            "billing": {"email": email},
            "transaction_id": f"txn-{number}",
            "date_paid": "2026-01-01T09:00:00",
            "date_completed": None,
            "line_items": [],
            **fields,
        }
        self.orders[order["id"]] = order
        return order

    def dashboard_refund(self, number, amount, reason="", refunded_payment=False):
        refund = {
            "id": 90001 + len(self.refunds),
            "order_number": number,
            "amount": amount,
            "reason": reason,
            "refunded_payment": refunded_payment,
        }
        self.refunds.append(refund)
        return refund

    def refunded(self, number):
        return sum(Decimal(refund["amount"]) for refund in self._of(number))

    def _of(self, number):
        return [refund for refund in self.refunds if refund["order_number"] == number]

    def _routes(self):
        return [
            web.get(ORDERS, self._search),
            web.get(ORDERS + r"/{id:\d+}", self._retrieve),
            web.put(ORDERS + r"/{id:\d+}", self._update),
            web.get(ORDERS + r"/{id:\d+}/fulfillments", self._fulfillments),
            web.get(TRACKED + r"/{id:\d+}/shipment-trackings", self._shipments),
            web.get(ORDERS + r"/{id:\d+}/notes", self._notes),
            web.get(ORDERS + r"/{id:\d+}/refunds", self._list),
            web.post(ORDERS + r"/{id:\d+}/refunds", self._create),
        ]

    def _authenticate(self, request):
        expected = "Basic " + base64.b64encode(f"{KEY}:{SECRET}".encode()).decode()
        if request.headers.get("Authorization") == expected:
            return None
        return error(401, "woocommerce_rest_cannot_view", "Sorry, you cannot list resources.")

    def _shown(self, order):
        refunds = [{"id": r["id"], "total": f"-{r['amount']}"} for r in self._of(order["number"])]
        return {**order, "refunds": refunds}

    async def _search(self, request):
        words = request.query.get("search", "").lower()
        found = [
            self._shown(order)
            for order in self.orders.values()
            if words in f"{order['id']} {order['number']} {order['billing']['email']}".lower()
        ]
        return paged(request, found)

    async def _retrieve(self, request):
        if order := self.orders.get(int(request.match_info["id"])):
            return web.json_response(self._shown(order))
        return error(404, "woocommerce_rest_shop_order_invalid_id", "Invalid ID.")

    async def _update(self, request):
        """Any status may follow any other. The faults for refunds spoil this request too."""
        order, body = self.orders[int(request.match_info["id"])], await request.json()

        def update(fault):
            if fault == "refuse":
                return error(401, "woocommerce_rest_cannot_edit", "Sorry, you are not allowed.")
            order.update(body)
            return web.json_response(self._shown(order))

        return await self._spoiled(request, update)

    async def _fulfillments(self, request):
        if self.fulfillments is None:
            return error(404, "rest_no_route", "No route was found matching the URL.")
        return web.json_response(self.fulfillments.get(int(request.match_info["id"]), []))

    async def _shipments(self, request):
        if self.shipments is None:
            return error(401, "woocommerce_rest_cannot_view", "Sorry, you cannot list resources.")
        if not self.shipments:
            return error(404, "rest_no_route", "No route was found matching the URL.")
        return web.json_response(self.shipments.get(int(request.match_info["id"]), []))

    async def _notes(self, request):
        notes = self.notes.get(int(request.match_info["id"]), [])
        everything = request.query.get("type") != "customer"
        return web.json_response([x for x in notes[::-1] if everything or x["customer_note"]])

    async def _list(self, request):
        order = self.orders.get(int(request.match_info["id"]))
        return paged(request, self._of(order["number"]) if order else [])

    async def _create(self, request):
        body = await request.json()
        if not (order := self.orders.get(int(request.match_info["id"]))):
            return error(404, "woocommerce_rest_invalid_order_id", "Invalid order ID.")
        if not isinstance(body.get("amount"), str):
            return error(400, "rest_invalid_param", "Invalid parameter(s): amount")
        return await self._spoiled(request, lambda fault: self._refund(order, body, fault))

    def _refund(self, order, body, fault):
        number, through_gateway = order["number"], body.get("api_refund", True)
        if Decimal(body["amount"]) > Decimal(order["total"]) - self.refunded(number):
            return refusal("Invalid refund amount.")
        if through_gateway and not order["transaction_id"]:
            return refusal("The payment gateway for this order does not support automatic refunds.")
        if fault == "refuse":
            return refusal("The payment gateway for this order does not support automatic refunds.")
        if fault == "cut off":
            return refusal("Si è verificato un errore sconosciuto.")
        refund = self.dashboard_refund(number, body["amount"], body.get("reason", ""))
        if fault == "die":
            return error(500, "internal_server_error", "There has been a critical error.")
        refund["refunded_payment"] = through_gateway
        notice = "<b>Notice</b>: Undefined index" if fault == "notice" else ""
        return web.json_response(text=notice + json.dumps(refund), status=201)
