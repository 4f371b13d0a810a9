"""The orders and products of the loopback Shopify shop, under the schema's own field names."""

import re
from decimal import Decimal
from types import SimpleNamespace

FAILED = ("FAILURE", "ERROR")
LOCATION = "gid://shopify/Location/1"


def bag(amount):
    """The shop's own currency has another amount, so that reading the wrong one shows."""
    amount = Decimal(amount)
    return {"presentmentMoney": {"amount": str(amount)}, "shopMoney": {"amount": str(amount * 7)}}


def connection(nodes):
    def page(_, first, after=None, **__):
        assert first <= 250
        end = (start := int(after or 0)) + first
        info = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
        return {"nodes": nodes[start:end], "pageInfo": info}

    return page


def _charge(price, discount="0", tax="0"):
    return {
        "originalTotalSet": bag(price),
        "originalPriceSet": bag(price),
        "discountAllocations": [{"allocatedAmountSet": bag(discount)}],
        "taxLines": [{"priceSet": bag(tax)}],
    }


class Order(SimpleNamespace):
    def line(self, gid):
        return next(each for each in self.lines if each.id == gid)

    def refunded(self, statuses=("SUCCESS",)):
        refunds = (each for each in self.transactions if each["kind"] == "REFUND")
        return sum(each["amount"] for each in refunds if each["status"] in statuses)

    def totalRefundedSet(self, _):
        return bag(self.refunded())

    def suggestedRefund(self, _, refundLineItems, **__):
        lines = [
            {
                "lineItem": self.line(each["lineItemId"]),
                "quantity": each["quantity"],
                "location": None if each["restockType"] == "NO_RESTOCK" else {"id": LOCATION},
            }
            for each in refundLineItems
        ]
        return {
            "maximumRefundableSet": bag(self.received - self.refunded(("SUCCESS", "PENDING"))),
            "shipping": {"amountSet": bag(self.shipping_left)},
            "refundLineItems": lines,
        }

    def transact(self, kind, amount, gateway, status="SUCCESS", parent=None):
        self.transactions.append(
            {
                "id": self.new_id("OrderTransaction"),
                "kind": kind,
                "status": status,
                "gateway": gateway,
                "manualPaymentGateway": gateway == "Cash on Delivery (COD)",
                "parentTransaction": parent,
                "amount": Decimal(amount),
                "amountSet": bag(amount),
            }
        )
        return self.transactions[-1]

    def refund(self, given, status="SUCCESS"):
        """The lines are booked whatever becomes of the money."""
        lines, paid = [], []
        for each in given.get("refundLineItems", ()):
            line = self.line(each["lineItemId"])
            line.refundableQuantity -= each["quantity"]
            line.unfulfilledQuantity = min(line.unfulfilledQuantity, line.refundableQuantity)
            lines.append({"lineItem": line, "quantity": each["quantity"]})
        for each in given["transactions"]:
            parent = next(x for x in self.transactions if x["id"] == each["parentId"])
            paid.append(self.transact("REFUND", each["amount"], parent["gateway"], status, parent))
        self.shipping_left -= Decimal(given.get("shipping", {}).get("amount", 0))
        self.refunds.append(
            {
                "id": self.new_id("Refund"),
                "note": given.get("note"),
                "refundLineItems": connection(lines),
                "transactions": connection(paid),
            }
        )
        return self.refunds[-1]

    def refund_in_admin(self, amount, units=None):
        """`units` maps the index of a line to a quantity."""
        lines = [{"lineItemId": self.lines[x].id, "quantity": n} for x, n in (units or {}).items()]
        paid = [{"parentId": self.transactions[0]["id"], "amount": amount}] if amount else []
        self.refund({"refundLineItems": lines, "transactions": paid})

    def settle(self, status):
        for each in self.transactions:
            if each["status"] == "PENDING":
                each["status"] = status

    def fulfil(self, at, units=None, tracking=(), **fields):
        units = units or {x: line.unfulfilledQuantity for x, line in enumerate(self.lines)}
        for index, quantity in units.items():
            if fields.get("status", "SUCCESS") == "SUCCESS":
                self.lines[index].unfulfilledQuantity -= quantity
        contents = [{"lineItem": self.lines[x], "quantity": n} for x, n in units.items()]
        fulfilment = {
            "status": "SUCCESS",
            "requiresShipping": True,
            "createdAt": at,
            "trackingInfo": list(tracking),
            "fulfillmentLineItems": connection(contents),
        }
        self.fulfillments.append(fulfilment | fields)


def make_order(
    new_id, name, email, lines, shipping=("0",), payments=None, age=1, taxesIncluded=True, **fields
):
    """A line is a name, a quantity and a charge: the whole line's price, discount and tax."""
    charges = [[*map(Decimal, each), 0, 0][:3] for each in (*(x[2:] for x in lines), shipping)]
    tax = sum(each[2] for each in charges)
    total = sum(price - discount for price, discount, _ in charges) + (0 if taxesIncluded else tax)
    payments = {"shopify_payments": total} if payments is None else payments
    received = sum(map(Decimal, payments.values()))
    items = [
        SimpleNamespace(
            id=new_id("LineItem"),
            name=title,
            **dict.fromkeys(("quantity", "refundableQuantity", "unfulfilledQuantity"), quantity),
            requiresShipping=True,
            restockable=True,
            **_charge(*amounts),
        )
        for title, quantity, *amounts in lines
    ]
    order = Order(
        new_id=new_id,
        age=age,
        lines=items,
        received=received,
        shipping_left=charges[-1][0] - charges[-1][1],
        id=new_id("Order"),
        name=name,
        number=int(re.search(r"\d+", name)[0]),
        email=email,
        presentmentCurrencyCode="EUR",
        taxesIncluded=taxesIncluded,
        returnStatus="NO_RETURN",
        totalPriceSet=bag(total),
        totalTaxSet=bag(tax),
        totalReceivedSet=bag(received),
        lineItems=connection(items),
        shippingLines=connection([_charge(*shipping)]),
        disputes=[],
        transactions=[],
        refunds=[],
        fulfillments=[],
    )
    vars(order).update(fields)
    for gateway, amount in payments.items():
        order.transact("SALE", amount, gateway)
    return order


def make_product(new_id, title, variants):
    """`variants` maps options to a price, a stock count or None, and whether it sells."""
    nodes = [
        {
            "price": price,
            "taxable": True,
            "availableForSale": sells,
            "inventoryQuantity": stock or 0,
            "inventoryItem": {"tracked": stock is not None},
            "selectedOptions": [{"value": each} for each in options or ["Default Title"]],
        }
        for options, (price, stock, sells) in variants.items()
    ]
    columns = zip(*(options or ["Default Title"] for options in variants), strict=True)
    return {
        "id": new_id("Product"),
        "title": title,
        "status": "ACTIVE",
        "onlineStoreUrl": f"https://shop.example/products/{title.lower().replace(' ', '-')}",
        "hasOnlyDefaultVariant": () in variants,
        "options": [{"values": list(dict.fromkeys(column))} for column in columns],
        "variants": connection(nodes),
    }
