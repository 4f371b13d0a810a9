"""A Shopify shop on loopback, which executes each query against Shopify's real schema.

The schema decides which fields and inputs exist, and which scope each needs. What the fields hold,
and what a refund does, is written here from Shopify's documentation.

Beside `PaymentServer`'s faults, a refund can be spoiled with the status of its transactions, such
as "PENDING". Set `throttled` to the number of requests that should be refused for their cost.
"""

import re
from decimal import Decimal
from itertools import count
from types import SimpleNamespace

from aiohttp import web
from graphql import GraphQLError, execute_sync, get_named_type

from bot.shop.gateways.shopify.api import VERSION
from tests.support.payment_server import PaymentServer
from tests.support.shopify_store import FAILED, connection, make_order, make_product

CLIENT_ID, CLIENT_SECRET, TOKEN = "client-1", "shpss_secret", "shpat_fixed"
SCOPES = ("write_orders", "read_products", "read_legal_policies", "read_locations")
_TERM = re.compile(r'(name|email|confirmation_number):"((?:[^"\\]|\\.)*)"')


class ShopifyServer(PaymentServer):
    def __init__(self, schema):
        super().__init__()
        self.schema, self._ids = schema, count(1)
        self.orders, self.products, self.policies = {}, [], []
        self.scopes, self.shows_buyers = set(SCOPES), True
        self.tokens, self.tokens_given = {TOKEN}, 0
        self.settings = {
            "ianaTimezone": "Europe/Rome",
            "currencyCode": "EUR",
            "taxesIncluded": True,
            "orderNumberFormatPrefix": "#",
            "orderNumberFormatSuffix": "",
        }
        self.throttled = 0
        self.searches, self.inputs = [], []
        self._results, self._mutations, self._status = {}, 0, "SUCCESS"

    @property
    def env(self):
        return {
            "SPORTELLO_SHOPIFY_URL": self.url,
            "SPORTELLO_SHOPIFY_CLIENT_ID": CLIENT_ID,
            "SPORTELLO_SHOPIFY_CLIENT_SECRET": CLIENT_SECRET,
        }

    @property
    def posts(self):
        return self._mutations

    def add_order(self, name, email, lines, **options):
        self.orders[name] = make_order(self._id, name, email, lines, **options)
        return self.orders[name]

    def add_product(self, title, variants, **fields):
        self.products.append(make_product(self._id, title, variants) | fields)

    def _id(self, kind):
        return f"gid://shopify/{kind}/{next(self._ids)}"

    def _routes(self):
        return [
            web.post("/admin/oauth/access_token", self._give_token),
            web.post(f"/admin/api/{VERSION}/graphql.json", self._graphql),
        ]

    def _authenticate(self, request):
        token = request.headers.get("X-Shopify-Access-Token")
        if request.path.endswith("graphql.json") and token not in self.tokens:
            return web.json_response({"errors": "[API] Invalid API key"}, status=401)
        return None

    async def _give_token(self, request):
        keys = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        if dict(await request.post()) != keys | {"grant_type": "client_credentials"}:
            return web.json_response({"error": "invalid_client"}, status=400)
        self.tokens_given += 1
        self.tokens.add(token := f"shpat_{self.tokens_given}")
        return web.json_response({"access_token": token, "expires_in": 86399})

    async def _graphql(self, request):
        body = await request.json()
        document, errors = self.schema.checked(body["query"])
        if errors:
            return web.json_response({"errors": [each.formatted for each in errors]})
        if self.throttled:
            self.throttled -= 1
            status = {"maximumAvailable": 2000, "currentlyAvailable": 49, "restoreRate": 100}
            return web.json_response(
                {
                    "errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}],
                    "extensions": {"cost": {"requestedQueryCost": 50, "throttleStatus": status}},
                }
            )

        def execute(fault=None):
            self._status = fault if fault and fault.isupper() else "SUCCESS"
            result = execute_sync(
                self.schema.executable,
                document,
                self._root(refuses=fault == "refuse"),
                variable_values=body["variables"],
                middleware=[SimpleNamespace(resolve=self._guard)],
            )
            return web.json_response(result.formatted)

        if body["query"].lstrip().startswith("mutation"):
            self._mutations += 1
            return await self._with_fault(request, execute)
        response = execute()
        if "query Refunds" in body["query"]:
            await self._listed()
        return response

    def _guard(self, resolve, parent, info, **arguments):
        returned = get_named_type(info.return_type).name
        needed, is_protected = self.schema.rules(info.parent_type.name, info.field_name, returned)
        granted = self.scopes | {each.replace("write_", "read_") for each in self.scopes}
        if needed and not needed & granted:
            message = f"Access denied for {info.field_name} field. Required access: {min(needed)}."
            raise GraphQLError(message, extensions={"code": "ACCESS_DENIED"})
        if is_protected and not self.shows_buyers:
            message = f"This app is not approved to use the {info.field_name} field."
            raise GraphQLError(message, extensions={"code": "ACCESS_DENIED"})
        return resolve(parent, info, **arguments)

    def _root(self, refuses):
        return {
            "shop": self.settings | {"shopPolicies": self.policies},
            "currentAppInstallation": {"accessScopes": [{"handle": x} for x in self.scopes]},
            "orders": self._search_orders,
            "order": lambda _, id: self._order(id),
            "products": self._search_products,
            "product": lambda _, id: next((x for x in self.products if x["id"] == id), None),
            "refundCreate": lambda info, input: self._refund(info, input, refuses),
        }

    def _visible(self):
        sees_all = "read_all_orders" in self.scopes
        return [each for each in self.orders.values() if sees_all or each.age <= 60]

    def _order(self, gid):
        return next((each for each in self._visible() if each.id == gid), None)

    def _search_orders(self, info, query="", reverse=False, **paging):
        """Only quoted terms are understood, and each matches the start of any word."""
        assert re.fullmatch("(T( OR T)*)?", _TERM.sub("T", query)), f"Unquoted search: {query}"
        terms = [(key, re.sub(r"\\(.)", r"\1", value)) for key, value in _TERM.findall(query)]
        self.searches += terms
        terms = [(key.replace("_n", "N"), value) for key, value in terms]
        found = [
            order
            for order in self._visible()
            if not terms
            or any(_has_word(vars(order).get(key) or "", start) for key, start in terms)
        ]
        found.sort(key=lambda order: (-order.age, order.number), reverse=reverse)
        return connection(found)(info, **paging)

    def _search_products(self, info, query, **paging):
        """The status filter is ignored, so that the bot's own check is what hides a draft."""
        assert re.fullmatch(r"status:active( AND \(\w+\*( OR \w+\*)*\))?", query), query
        starts = tuple(re.findall(r"(\w+)\*", query)) or ("",)
        found = [
            product
            for product in self.products
            if any(word.startswith(starts) for word in product["title"].lower().split())
        ]
        return connection(found)(info, **paging)

    def _refund(self, info, given, refuses):
        directives = {each.name.value: each for each in info.field_nodes[0].directives or ()}
        if "idempotent" not in directives:
            raise GraphQLError("The @idempotent directive is required for this mutation.")
        variable = directives["idempotent"].arguments[0].value.name.value
        key = getattr(info.variable_values, "coerced", info.variable_values)[variable]
        if key not in self._results:
            self.inputs.append(given)
            order = self._order(given["orderId"])
            if problem := "The gateway declined." if refuses else _problem(order, given):
                return {"refund": None, "userErrors": [{"message": problem}]}
            self._results[key] = {"refund": order.refund(given, self._status), "userErrors": []}
        return self._results[key]


def _has_word(text, start):
    return re.search(rf"(?i)(?<!\w){re.escape(start)}", text)


def _problem(order, given):
    if given["currency"] != order.presentmentCurrencyCode:
        return "Currency must match the presentment currency."
    for line in given["refundLineItems"]:
        if line["quantity"] > order.line(line["lineItemId"]).refundableQuantity:
            return "Quantity cannot refund more items than were purchased."
        if (line["restockType"] != "NO_RESTOCK") != ("locationId" in line):
            return "A location is needed to restock, and only then."
    for each in given["transactions"]:
        parent = next(x for x in order.transactions if x["id"] == each["parentId"])
        children = [x for x in order.transactions if x.get("parentTransaction") is parent]
        left = parent["amount"] - sum(x["amount"] for x in children if x["status"] not in FAILED)
        if each["gateway"] != parent["gateway"] or Decimal(each["amount"]) > left:
            return "The refund is more than its payment."
    return None
