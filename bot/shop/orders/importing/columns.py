"""Mapping the headings of shops' exports and hand-kept sheets to the fields of an order."""

import re
from collections.abc import Sequence

from bot.shop.orders.importing.currencies import currency_in
from bot.shop.orders.importing.options import ImportRefused
from bot.shop.orders.statuses import plain
from bot.shop.parcels import TRACKING

HEADER_WITHIN = 50
MAX_COLUMNS = 1000

# Where a sheet has several of a field's headings, the first named here wins.
HEADINGS = {
    "id": """order number, order no, order nr, order num, numero ordine, numero d'ordine,
        numero dell'ordine, n ordine, nr ordine, no ordine, num ordine, n d'ordine, ordine n,
        order, ordine, order name, order ref, order reference, codice ordine, order id, id ordine,
        id, number, numero""",
    "email": """billing email, email billing, email fatturazione, email, email address,
        indirizzo email, email cliente, email del cliente, customer email, buyer email,
        contact email, posta elettronica, mail""",
    "other_email": "customer email",
    "phone": """phone, phone number, customer phone, buyer phone, telephone, tel, mobile, telefono,
        numero di telefono, telefono cliente, cellulare, telefon, telefonnummer""",
    "billing_phone": "billing phone, phone billing, telefono fatturazione",
    "total": """order total amount, order total, totale ordine, importo totale ordine, grand total,
        total, totale, importo totale, total amount, importo ordine, order amount, total paid,
        amount paid, totale pagato, importo pagato, total price, amount, importo""",
    "currency": "currency, order currency, currency code, valuta, divisa",
    "delivered_on": """delivered on, delivered at, delivery date, date delivered, date of delivery,
        data di consegna, data consegna, consegnato il, delivered, consegnato, consegna""",
    "shipped_on": """shipped on, shipped at, shipping date, ship date, date shipped, dispatch date,
        fulfilled at, completed date, date completed, data di spedizione, data spedizione,
        spedito il""",
    "expected_on": """expected on, expected, expected delivery, expected delivery date,
        expected date, estimated delivery, estimated delivery date, estimated delivery at, eta,
        consegna prevista, data di consegna prevista, data consegna prevista, data prevista,
        consegna stimata, arrivo previsto, voraussichtliche lieferung""",
    # `Shipping Company` is not the carrier: in an export, it is part of the address.
    "carrier": """carrier, shipping carrier, courier, tracking company, tracking provider,
        shipping provider, shipment provider, fulfillment tracking company,
        corriere, vettore, spedizioniere, versanddienstleister""",
    "tracking_number": """tracking number, tracking numbers, tracking no, tracking nr,
        tracking code, tracking id, fulfillment tracking number, meta ywot tracking code,
        numero di tracking, numero tracking, n tracking, codice tracking, codice di tracking,
        codice di tracciamento, numero di spedizione, numero spedizione, n spedizione,
        lettera di vettura, sendungsnummer, tracking, tracciamento""",
    "tracking_url": """tracking url, tracking urls, tracking link, fulfillment tracking url,
        link tracking, link di tracking, url tracking, link di tracciamento, link tracciamento,
        sendungsverfolgung""",
    "shipments": "meta wc shipment tracking items, wc shipment tracking items",
    "ordered_on": "created at, order date, data ordine, data dell'ordine, date, data",
    "paid_on": "paid at, paid date, date paid",
    "shipping": """order shipping amount, shipping total, shipping cost, shipping costs, shipping,
        spese di spedizione, spese spedizione, costo spedizione, costo di spedizione""",
    "shipping_tax": "shipping tax total, order shipping tax amount",
    "refunded": """refunded amount, order refund amount, amount refunded, total refunded,
        refund amount, refund total, total refunds, importo rimborsato, importo rimborso,
        importo del rimborso, totale rimborsato, totale rimborsi, refunded so far, refunds,
        rimborsi""",
    "is_refunded": """refunded, already refunded, refund issued, refund, rimborsato, rimborsata,
        già rimborsato, già rimborsata, rimborso effettuato, rimborso, stornato""",
    "refunded_on": """refunded on, refunded at, refund date, date refunded, rimborsato il,
        rimborsata il, data rimborso, data del rimborso, data di rimborso""",
    "paid": """payment status, stato pagamento, stato del pagamento, paid, pagato, pagata,
        saldato, zahlungsstatus, statut du paiement, estado del pago""",
    "fulfilment": "fulfillment status, stato spedizione, stato consegna",
    "refund_items": "refund items",
    "status": """financial status, order status, stato ordine, stato dell'ordine, status, stato,
        bestellstatus, statut de la commande, statut, estado del pedido""",
    "cancelled": """cancelled at, canceled at, cancelled, canceled, annullato il, annullato,
        annullata""",
    "payment_id": """payment intent, payment intent id, charge id, stripe id, transaction id,
        payment id, payment reference, id pagamento, id transazione""",
    "item": "lineitem name, item name, product name",
    "quantity": "lineitem quantity, item quantity, quantity, quantity refund",
    "price": "lineitem price, item cost",
    "line_total": "item total, order line total",
    "line_discount": "lineitem discount",
    "line_tax": "item total tax, order line tax",
    "line_status": "lineitem fulfillment status",
    "discount": "discount amount, cart discount amount, discount total, order discount",
    "tax": "taxes, order total tax amount, tax total",
    "order_tax": """taxes, order total tax amount, tax total, total tax, total vat, vat total,
        totale iva, totale imposte, mwst gesamt""",
    "tax_name": "tax 1 name",
    "country": """shipping country, country code shipping, country name shipping,
        shipping country code, delivery country, paese di spedizione, nazione di spedizione,
        lieferland, country, country code, nazione, paese, land""",
    "billing_country": """billing country, country code billing, country name billing,
        billing country code, paese di fatturazione, rechnungsland""",
}
LINE_FIELDS = ("item", "quantity", "price", "line_total", "line_discount", "line_tax")
BOOKKEEPING = ("order_tax", "tax_name", "country", "billing_country")
OPTIONAL = frozenset(
    ("phone", "billing_phone", "line_status", "expected_on", "shipments", *TRACKING, *BOOKKEEPING)
)
"""No refund depends on these fields, so a bad cell in one is reported and does not stop a file."""
_ANY_TAX = ["taxamount", "vatamount", "importoiva", "tax", "vat", "iva", "imposte", "mwst", "ust"]
"""In a file that lists items, these headings may mean a line's tax, so they are not read."""
REQUIRED = {
    "id": "the order number (id, Order, Ordine)",
    "email": "the email (email, E-mail)",
    "total": "the total (total, Amount, Importo)",
}


def _key(heading: object) -> str:
    """Normalise a heading, and drop any unit or date format, as in `Importo (EUR)`."""
    words = re.sub(r"(?i)\([dgmay/.-]+\)", "", str(heading)[:80])
    return plain(re.sub(r"(?i)\b(in )?euro?\b", "", currency_in(words)[1]))


_NAMES = {field: list(map(plain, names.split(","))) for field, names in HEADINGS.items()}


def header_score(row: Sequence[object]) -> int:
    """Return how many of the required headings a row has."""
    keys = set(map(_key, row[:MAX_COLUMNS]))
    return sum(not keys.isdisjoint(_NAMES[field]) for field in REQUIRED)


def columns(header: Sequence[object], where: str) -> dict[str, int]:
    """Return the position of each field in the header. Refuse it if a required one is missing."""
    keys = list(map(_key, header[:MAX_COLUMNS]))
    names = dict(_NAMES)
    if {"financialstatus", "lineitemname", "fulfilledat"} & set(keys):
        names["id"] = ["name", *names["id"]]  # Shopify's `Id` is not what its customers see.
    if "itemcost" in keys:
        names["item"] = [*names["item"], "name"]
    if set(keys).isdisjoint(names["item"]):
        names["order_tax"] = [*names["order_tax"], *_ANY_TAX]
    if "transactionid" in keys:
        names["remote_id"] = ["orderid"]
    names |= {key: [key] for key in keys if re.fullmatch(r"lineitem\d+", key)}
    names |= _further_statuses(keys)

    found = {}
    for field, choices in names.items():
        if key := next((choice for choice in choices if choice in keys), None):
            if keys.count(key) > 1 and field not in OPTIONAL:
                cause = f"two columns are headed {header[keys.index(key)]}. Rename one."
                raise ImportRefused(where, cause)
            found[field] = keys.index(key)

    # A phone number can prove whose an order is too.
    present = {*found, "email"} if found.keys() & {"phone", "billing_phone"} else set(found)
    missing = [words for field, words in REQUIRED.items() if field not in present]
    # A shop's export may have a status and no date. A sheet with neither probably has its date
    # under a heading that is not listed here.
    if found.keys().isdisjoint(("delivered_on", "shipped_on", "status", "tracking_number")):
        missing.append("the delivery date (delivered_on, Data di consegna), which may be empty")
    if missing:
        raise ImportRefused(where, f"no column is headed as {', nor as '.join(missing)}.")
    if not ("item" in found and {"price", "line_total"} & found.keys()):
        for field in LINE_FIELDS:
            found.pop(field, None)
    if not any(field == "item" or field.startswith("lineitem") for field in found):
        for field in "discount", "tax":  # These only serve to check that the items add up.
            found.pop(field, None)
    return found


def _further_statuses(keys: Sequence[str]) -> dict[str, list[str]]:
    """Return a field such as `status:orderstatus` for each status column after the first."""
    further = {}
    for field in "status", "paid":
        present = [name for name in _NAMES[field] if name in keys]
        for name in present[1:]:
            # Beside `Stato ordine`, a column headed `Stato` holds the country.
            if not (name == "stato" and present[0].startswith("stato")):
                further[f"{field}:{name}"] = [name]
    return further
