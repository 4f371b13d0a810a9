"""WooCommerce's REST API on loopback, as its documentation and source describe it.

async with WooServer() as woo:
    woo.add_order("1002", "anna@example.com", "120.00", date_completed="2026-03-01T10:00:00")
    woo.faults.append("lose")
    ...  # woo.env, woo.refunds, woo.refunded("1002")

It has no idempotency: the same request twice pays twice. Its messages are in Italian. It takes
Basic authentication as a shop does over HTTPS, until `sees_https` is False, and OAuth 1.0a always.
Besides payment_server's faults: "die" (PHP stops between saving the refund and paying it), "cut
off" (the shop's gateway gives an error), "notice" (pay; PHP spoils the JSON).
"""

import base64
import hmac
import json
from decimal import Decimal
from urllib.parse import quote

from aiohttp import web

from tests.support.payment_server import PaymentServer

KEY, SECRET = "ck_loopback", "cs_loopback"
API = "/wp-json/wc/v3"
ORDERS = f"{API}/orders"
TRACKED = "/wp-json/wc-shipment-tracking/v3/orders"


def error(status, code, message):
    body = {"code": code, "message": message, "data": {"status": status}}
    return web.json_response(body, status=status)


def refusal(message):
    return error(500, "woocommerce_rest_cannot_create_order_refund", message)


def shown(request, found, **options):
    """Answer with only the `_fields` that were asked for."""
    if names := request.query.get("_fields"):
        trim = lambda x: {key: x[key] for key in names.split(",") if key in x}  # noqa: E731
        found = [*map(trim, found)] if isinstance(found, list) else trim(found)
    return web.json_response(found, **options)


def paged(request, found):
    found = found if request.query.get("order") == "asc" else found[::-1]
    size, page = int(request.query.get("per_page", 10)), int(request.query.get("page", 1))
    if size > 100:
        return error(400, "rest_invalid_param", "Invalid parameter(s): per_page")
    headers = {"X-WP-Total": str(len(found)), "X-WP-TotalPages": str(-(-len(found) // size))}
    return shown(request, found[(page - 1) * size : page * size], headers=headers)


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
        self.products, self.variations = {}, {}
        """By product id."""
        self.methods = {"stripe": ["products", "refunds"], "bacs": ["products"]}
        self.settings = {
            "general": {"woocommerce_currency": "EUR", "woocommerce_calc_taxes": "yes"},
            "tax": {"woocommerce_prices_include_tax": "yes"},
        }
        self.sees_https = self.pretty_permalinks = self.may_write = True
        self.forbidden = ()
        """The routes, such as "products", that the key's user has no right to."""
        self.sent_bytes = 0
        self._nonces = set()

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
            "payment_method": "stripe",
            "transaction_id": f"txn-{number}",
            "date_paid": "2026-01-01T09:00:00",
            "date_completed": None,
            "line_items": [],
            **fields,
        }
        self.orders[order["id"]] = order
        return order

    def add_product(self, name, price="10.00", variations=(), **fields):
        """Each variation is its options by attribute, its stock status, and any other fields."""
        id, options = len(self.products) + 1, {}
        self.variations[id] = []
        for chosen, stock, *more in variations:
            attributes = [{"name": key, "option": value} for key, value in chosen.items()]
            variation = {"status": "publish", "price": price, "stock_status": stock}
            self.variations[id].append(variation | {"attributes": attributes} | dict(*more))
            for key, value in chosen.items():
                options.setdefault(key, {})[value] = None
        self.products[id] = {
            "id": id,
            "name": name,
            "permalink": f"https://shop.example/?p={id}",
            "type": "variable" if variations else "simple",
            "status": "publish",
            "catalog_visibility": "visible",
            "description": "",
            "price": price,
            "stock_status": "instock",
            "attributes": [
                {"name": key, "variation": True, "options": [*each]}
                for key, each in options.items()
            ],
            **fields,
        }
        return self.products[id]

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
            web.route("*", "/", self._rest_route),
            web.get(API + "/products", self._products),
            web.get(API + r"/products/{id:\d+}", self._product),
            web.get(API + r"/products/{id:\d+}/variations", self._variations),
            web.get(API + "/payment_gateways", self._methods),
            web.get(API + "/payment_gateways/{id}", self._method),
            web.get(API + "/settings/{group}", self._settings),
            web.get(ORDERS, self._search),
            web.get(ORDERS + r"/{id:\d+}", self._retrieve),
            web.put(ORDERS + r"/{id:\d+}", self._update),
            web.get(ORDERS + r"/{id:\d+}/fulfillments", self._fulfillments),
            web.get(TRACKED + r"/{id:\d+}/shipment-trackings", self._shipments),
            web.get(ORDERS + r"/{id:\d+}/notes", self._notes),
            web.get(ORDERS + r"/{id:\d+}/refunds", self._list),
            web.post(ORDERS + r"/{id:\d+}/refunds", self._create),
        ]

    @web.middleware
    async def _gate(self, request, handler):
        response = await super()._gate(request, handler)
        self.sent_bytes += len(response.body or b"")
        return response

    def _authenticate(self, request):
        if request.path != "/" and not self.pretty_permalinks:
            return web.Response(status=301, headers={"Location": f"{request.path}/"})
        basic = "Basic " + base64.b64encode(f"{KEY}:{SECRET}".encode()).decode()
        by_header = self.sees_https and request.headers.get("Authorization") == basic
        if not (by_header or self._is_signed(request)):
            return error(401, "woocommerce_rest_cannot_view", "Non puoi elencare le risorse.")
        if request.method != "GET" and not self.may_write:
            return error(401, "woocommerce_rest_authentication_error", "Chiave di sola lettura.")
        if any(route in request.path for route in self.forbidden):
            return error(403, "woocommerce_rest_cannot_view", "Non puoi elencare le risorse.")
        return None

    def _is_signed(self, request):
        """The shop signs its own address, which has no slash at its end."""
        query = dict(request.query)
        given, nonce = query.pop("oauth_signature", None), query.get("oauth_nonce")
        pairs = (quote(f"{key}={quote(query[key], safe='')}", safe="") for key in sorted(query))
        address = quote(self.url + request.path.rstrip("/"), safe="")
        text = f"{request.method}&{address}&{'%26'.join(pairs)}"
        digest = hmac.digest(f"{SECRET}&".encode(), text.encode(), "sha256")
        is_new = nonce not in self._nonces
        self._nonces.add(nonce)
        is_ours = query.get("oauth_consumer_key") == KEY
        return is_new and is_ours and given == base64.b64encode(digest).decode()

    async def _rest_route(self, request):
        path = "/wp-json" + request.query["rest_route"]
        match = await request.app.router.resolve(request.clone(rel_url=path))
        if match.http_exception:
            return error(404, "rest_no_route", "Nessun percorso fornisce una corrispondenza.")
        request.match_info.update(match)
        return await match.handler(request)

    async def _products(self, request):
        """Every word must match. Drafts are listed too, unless `status` is given."""
        words, status = request.query.get("search", "").lower().split(), request.query.get("status")
        found = [
            each
            for each in self.products.values()
            if status in (None, each["status"])
            and all(word in f"{each['name']} {each['description']}".lower() for word in words)
        ]
        return paged(request, found)

    async def _product(self, request):
        return shown(request, self.products[int(request.match_info["id"])])

    async def _variations(self, request):
        found, status = self.variations[int(request.match_info["id"])], request.query.get("status")
        return paged(request, [each for each in found if status in (None, each["status"])])

    async def _methods(self, request):
        return shown(request, [{"id": each} for each in self.methods])

    async def _method(self, request):
        if (features := self.methods.get(request.match_info["id"])) is None:
            return error(404, "woocommerce_rest_payment_gateway_invalid", "La risorsa non esiste.")
        return shown(request, {"method_supports": features})

    async def _settings(self, request):
        group = self.settings[request.match_info["group"]]
        return shown(request, [{"id": key, "value": value} for key, value in group.items()])

    def _shown(self, order):
        refunds = [
            {"id": each["id"], "reason": each["reason"], "total": f"-{each['amount']}"}
            for each in self._of(order["number"])
        ]
        return {**order, "refunds": refunds}

    async def _search(self, request):
        """The search matches parts of anything in an order."""
        words, ids = request.query.get("search", "").lower(), request.query.get("include")
        found = [
            self._shown(order)
            for order in self.orders.values()
            if words in json.dumps([*order.values()], ensure_ascii=False).lower()
            and (not ids or str(order["id"]) in ids.split(","))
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

        return await self._with_fault(request, update)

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
        return await self._with_fault(request, lambda fault: self._refund(order, body, fault))

    def _refund(self, order, body, fault):
        number, through_gateway = order["number"], body.get("api_refund", True)
        if Decimal(body["amount"]) > Decimal(order["total"]) - self.refunded(number):
            return refusal("Importo del rimborso non valido.")
        if through_gateway and "refunds" not in self.methods.get(order["payment_method"], ()):
            return refusal("Il gateway di pagamento non supporta i rimborsi automatici.")
        if fault == "refuse":
            return error(400, "rest_invalid_param", "Parametro non valido.")
        if fault == "cut off":
            return refusal("<p>Il saldo &egrave; insufficiente.</p>")
        refund = self.dashboard_refund(number, body["amount"], body.get("reason", ""))
        refund["line_items"] = body.get("line_items", [])
        refund["restocked"] = body.get("api_restock", True)
        if fault == "die":
            return error(500, "internal_server_error", "There has been a critical error.")
        refund["refunded_payment"] = through_gateway
        notice = "<b>Notice</b>: Undefined index" if fault == "notice" else ""
        return web.json_response(text=notice + json.dumps(refund), status=201)
