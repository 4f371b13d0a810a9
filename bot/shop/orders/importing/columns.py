"""Mapping the headings of shops' exports and hand-kept sheets to the fields of an order."""

import re
from collections.abc import Sequence
from functools import reduce

from bot.shop.orders.importing.currencies import currency_in
from bot.shop.orders.importing.options import ImportRefused, Phrase, Place
from bot.shop.orders.statuses import plain
from bot.shop.parcels import TRACKING

HEADER_WITHIN = 50
MAX_COLUMNS = 1000

# Where a sheet has several of a field's headings, the first named here wins.
HEADINGS = {
    "id": """order number, order no, order nr, order num, numero ordine, numero d'ordine,
        numero dell'ordine, n ordine, nr ordine, no ordine, num ordine, n d'ordine, ordine n,
        bestellnummer, bestellnr, best-nr, auftragsnummer, auftragsnr, numéro de commande,
        numéro commande, n de commande, no de commande, n commande, no commande, número de pedido,
        número del pedido, número do pedido, número pedido, n de pedido, no de pedido, n pedido,
        no pedido, no do pedido, número da encomenda, número de encomenda, no da encomenda,
        no de encomenda, no encomenda, n encomenda, no del pedido, num pedido, nro pedido,
        n do pedido, n da encomenda, n de encomenda, num commande, n cde, order, ordine, bestellung,
        commande, pedido, encomenda, auftrag, order name, order ref, order reference, codice ordine,
        référence commande, référence de commande, réf commande, referencia del pedido,
        referência da encomenda, bestell-id, order id, id ordine, id commande, id de commande,
        id pedido, id del pedido, id do pedido, id da encomenda, id, number, numero""",
    "email": """billing email, email billing, email fatturazione, email, email address,
        indirizzo email, email cliente, email del cliente, customer email, buyer email,
        contact email, posta elettronica, e-mail-adresse, kunden-e-mail, e-mail kunde, mailadresse,
        adresse e-mail, adresse mail, e-mail client, e-mail du client, courriel, correo electrónico,
        correo del cliente, dirección de correo electrónico, dirección de correo,
        correo electrónico del cliente, correo, e-mail do cliente, endereço de e-mail,
        correio eletrónico, mail""",
    "other_email": "customer email",
    "phone": """phone, phone number, customer phone, buyer phone, telephone, tel, mobile, telefono,
        numero di telefono, telefono cliente, cellulare, telefon, telefonnummer,
        numéro de téléphone, portable, número de teléfono, móvil, telefone, telemóvel, celular,
        tel-nr, telefonnr, handy, handynummer, mobil, n de téléphone, tlf, tfno, número de telefone,
        contacto telefónico""",
    "billing_phone": "billing phone, phone billing, telefono fatturazione",
    "total": """order total amount, order total, totale ordine, importo totale ordine, grand total,
        gesamtbetrag, gesamtsumme, bestellsumme, rechnungsbetrag, bruttobetrag, betrag brutto,
        summe brutto, gesamtbetrag brutto, gesamt brutto, gesamtpreis, total ttc, montant ttc,
        montant total ttc, total de la commande, total commande, total del pedido, total pedido,
        total do pedido, total da encomenda, total con iva, total com iva, total iva incluido,
        total c/iva, prix ttc, total, totale, importo totale, total amount, importo ordine,
        order amount, montant total, importe total, valor total, gesamt, prix total, precio total,
        preço total, brutto, total paid, amount paid, totale pagato, importo pagato, total price,
        amount, importo, total payé, total pagado, total pago, betrag, summe, montant, importe,
        valor, montante""",
    "currency": """currency, order currency, currency code, valuta, divisa, währung, devise, moneda,
        moeda""",
    "delivered_on": """delivered on, delivered at, delivery date, date delivered, date of delivery,
        data di consegna, data consegna, consegnato il, lieferdatum, zustelldatum, geliefert am,
        zugestellt am, date de livraison, date livraison, livré le, livrée le, fecha de entrega,
        fecha entrega, entregado el, data de entrega, data da entrega, data entrega, entregue em,
        entregue a, delivered, consegnato, consegna""",
    "shipped_on": """shipped on, shipped at, shipping date, ship date, date shipped, dispatch date,
        fulfilled at, completed date, date completed, data di spedizione, data spedizione,
        spedito il, versanddatum, versendet am, versandt am, verschickt am, date d'expédition,
        date expédition, date d'envoi, expédié le, expédiée le, envoyé le, envoyée le, expedido em,
        expedida em, expedida a, fecha de envío, fecha envío, enviado el, data de envio,
        data do envio, data de expedição, enviado em, enviada em""",
    "expected_on": """expected on, expected, expected delivery, expected delivery date,
        expected date, estimated delivery, estimated delivery date, estimated delivery at, eta,
        consegna prevista, data di consegna prevista, data consegna prevista, data prevista,
        consegna stimata, arrivo previsto, voraussichtliche lieferung, livraison prévue,
        date de livraison prévue, livraison estimée, entrega prevista, entrega estimada,
        fecha de entrega prevista, fecha prevista, data de entrega prevista, previsão de entrega""",
    # `Shipping Company` is not the carrier: in an export, it is part of the address.
    "carrier": """carrier, shipping carrier, courier, tracking company, tracking provider,
        shipping provider, shipment provider, fulfillment tracking company, corriere, vettore,
        spedizioniere, versanddienstleister, transporteur, transportista, empresa de transporte,
        transportadora, paketdienst, versanddienst, agencia de transporte""",
    "tracking_number": """tracking number, tracking numbers, tracking no, tracking nr,
        tracking code, tracking id, fulfillment tracking number, meta ywot tracking code,
        numero di tracking, numero tracking, n tracking, codice tracking, codice di tracking,
        codice di tracciamento, numero di spedizione, numero spedizione, n spedizione,
        lettera di vettura, sendungsnummer, sendungsnr, trackingnummer, paketnummer,
        numéro de colis, n de colis, numéro de suivi, n de suivi, no de suivi,
        número de seguimiento, n de seguimiento, no de seguimiento, código de seguimiento,
        número de seguimento, no de seguimento, código de rastreio, código de rastreamento,
        tracking, tracciamento, suivi, seguimiento, seguimento, rastreio""",
    "tracking_url": """tracking url, tracking urls, tracking link, fulfillment tracking url,
        link tracking, link di tracking, url tracking, link di tracciamento, link tracciamento,
        sendungsverfolgung, lien de suivi, url de suivi, enlace de seguimiento, url de seguimiento,
        link de seguimento, link de rastreio""",
    "shipments": "meta wc shipment tracking items, wc shipment tracking items",
    "ordered_on": """created at, order date, data ordine, data dell'ordine, bestelldatum,
        date de commande, date de la commande, fecha del pedido, fecha de pedido, data do pedido,
        data da encomenda, date, data, datum, fecha""",
    "paid_on": """paid at, paid date, date paid, bezahlt am, date de paiement, fecha de pago,
        data de pagamento""",
    "shipping": """order shipping amount, shipping total, shipping cost, shipping costs, shipping,
        spese di spedizione, spese spedizione, costo spedizione, costo di spedizione, versandkosten,
        frais de port, frais de livraison, frais de port ttc, gastos de envío, coste de envío,
        portes, portes de envio, frete, valor do frete, frais d'envoi, frais d'expédition,
        costes de envío, custo de envio""",
    "shipping_tax": "shipping tax total, order shipping tax amount",
    "refunded": """refunded amount, order refund amount, amount refunded, total refunded,
        refund amount, refund total, total refunds, importo rimborsato, importo rimborso,
        importo del rimborso, totale rimborsato, totale rimborsi, refunded so far, refunds,
        rimborsi, erstatteter betrag, erstattungsbetrag, rückerstattungsbetrag, montant remboursé,
        montant du remboursement, total remboursé, importe reembolsado, importe del reembolso,
        total reembolsado, valor reembolsado, valor do reembolso""",
    "is_refunded": """refunded, already refunded, refund issued, refund, rimborsato, rimborsata,
        già rimborsato, già rimborsata, rimborso effettuato, rimborso, stornato, erstattet,
        remboursé, remboursée, reembolsado, reembolsada""",
    "refunded_on": """refunded on, refunded at, refund date, date refunded, rimborsato il,
        rimborsata il, data rimborso, data del rimborso, data di rimborso, erstattet am,
        remboursé le, remboursée le, date de remboursement, fecha de reembolso, fecha del reembolso,
        data de reembolso, data do reembolso""",
    "paid": """payment status, stato pagamento, stato del pagamento, paid, pagato, pagata, saldato,
        zahlungsstatus, zahlstatus, bezahlstatus, statut du paiement, estado del pago,
        statut de paiement, état du paiement, estado de pago, estado do pagamento,
        status do pagamento, bezahlt, payé, payée, pagado, pago, paga""",
    "fulfilment": """fulfillment status, stato spedizione, stato consegna, versandstatus,
        lieferstatus, statut de livraison, statut d'expédition, estado del envío, estado de envío,
        estado do envio, estado da entrega""",
    "refund_items": "refund items",
    "status": """financial status, order status, stato ordine, stato dell'ordine, status, stato,
        bestellstatus, auftragsstatus, statut de la commande, statut, estado del pedido,
        état de la commande, statut commande, estado pedido, état, estado do pedido,
        estado da encomenda, status do pedido, situação, estado""",
    "cancelled": """cancelled at, canceled at, cancelled, canceled, annullato il, annullato,
        annullata, storniert am, storniert, annulé le, annulée le, annulé, annulée, cancelado,
        cancelada""",
    "payment_id": """payment intent, payment intent id, charge id, stripe id, transaction id,
        payment id, payment reference, id pagamento, id transazione""",
    "item": """nome prodotto, nome articolo, artikelname, artikelbezeichnung, produktname,
        nom du produit, nom de l'article, nombre del producto, nombre del artículo,
        nome do produto, nome do artigo, item, product, prodotto, articolo, artikel, produkt,
        produit, article, producto, artículo, produto, artigo, bezeichnung, désignation""",
    "quantity": """lineitem quantity, item quantity, quantity, quantity refund, qty, quantità, qtà,
        menge, anzahl, stück, stückzahl, quantité, qté, cantidad, cant, unidades, uds, quantidade,
        qtd""",
    "price": """lineitem price, item cost, unit price, item price, prezzo unitario, einzelpreis,
        einzelpreis brutto, stückpreis, prix unitaire ttc, prix unitaire, pu ttc, precio unitario,
        precio unidad, preço unitário, valor unitário, price, prezzo, preis, prix, precio, preço""",
    "line_total": """item total, order line total, line total, totale riga, positionssumme,
        zeilensumme, total ligne, total línea, importe línea, total da linha""",
    "line_discount": "lineitem discount",
    "line_tax": "item total tax, order line tax",
    "line_status": "lineitem fulfillment status",
    "discount": "discount amount, cart discount amount, discount total, order discount",
    "tax": "taxes, order total tax amount, tax total",
    "order_tax": """taxes, order total tax amount, tax total, total tax, total vat, vat total,
        totale iva, totale imposte, mwst gesamt, total tva, montant tva, total iva, total de iva,
        total impuestos""",
    "tax_name": "tax 1 name",
    "country": """shipping country, country code shipping, country name shipping,
        shipping country code, delivery country, paese di spedizione, nazione di spedizione,
        lieferland, pays de livraison, país de envío, país de entrega, country, country code,
        nazione, paese, land, pays, país""",
    "billing_country": """billing country, country code billing, country name billing,
        billing country code, paese di fatturazione, rechnungsland, pays de facturation,
        país de facturación, país de faturação""",
}
LINE_FIELDS = ("item", "quantity", "price", "line_total", "line_discount", "line_tax")
BOOKKEEPING = ("order_tax", "tax_name", "country", "billing_country")
OPTIONAL = frozenset(
    ("phone", "billing_phone", "line_status", "expected_on", "shipments", *TRACKING, *BOOKKEEPING)
)
"""No refund depends on these fields, so a bad cell in one is reported and does not stop a file."""
_EXPORTED_ITEM = "lineitem name, item name, product name"
"""The shops' exports name an item with these headings, which win over those in `HEADINGS`."""
_ANY_TAX = "tax amount, vat amount, importo iva, tax, vat, iva, imposte, mwst, ust, tva"
"""In an export that lists items, these headings may mean a line's tax, so they are not read."""
REQUIRED = "id", "email", "total"


def _key(heading: object) -> str:
    """Normalise a heading, and drop any unit or date format, as in `Importo (EUR)`."""
    words = re.sub(r"(?i)\([dgjtmay/.-]+\)", "", str(heading)[:80])
    words = re.sub(r"(?i)^(item|product) ?#", r"\1 number", words)
    return plain(re.sub(r"(?i)\b(in )?euro?\b", "", currency_in(words)[1]))


def _keys(headings: str) -> list[str]:
    return list(map(plain, headings.split(",")))


_NAMES = {field: _keys(names) for field, names in HEADINGS.items()}


def may_be_line_tax(heading: str) -> bool:
    return _key(heading) in _keys(_ANY_TAX)


def header_score(row: Sequence[object]) -> int:
    """Return how many of the required headings a row has."""
    keys = set(map(_key, row[:MAX_COLUMNS]))
    return sum(not keys.isdisjoint(_NAMES[field]) for field in REQUIRED)


def columns(header: Sequence[object], where: Place) -> dict[str, int]:
    """Return the position of each field in the header. Refuse it if a required one is missing."""
    keys = list(map(_key, header[:MAX_COLUMNS]))
    names = dict(_NAMES)
    if {"financialstatus", "lineitemname", "fulfilledat"} & set(keys):
        names["id"] = ["name", *names["id"]]  # Shopify's `Id` is not what its customers see.
    exported = _keys(f"{_EXPORTED_ITEM}, name" if "itemcost" in keys else _EXPORTED_ITEM)
    names["item"] = [*exported, *names["item"]]
    if set(keys).isdisjoint(exported):
        names["order_tax"] = [*names["order_tax"], *_keys(_ANY_TAX)]
    if "transactionid" in keys:
        names["remote_id"] = ["orderid"]
    names |= {key: [key] for key in keys if re.fullmatch(r"lineitem\d+", key)}
    names |= _further_statuses(keys)

    found = {}
    for field, choices in names.items():
        if key := next((choice for choice in choices if choice in keys), None):
            if keys.count(key) > 1 and field not in OPTIONAL and field not in LINE_FIELDS:
                cause = Phrase("two_columns", heading=str(header[keys.index(key)]))
                raise ImportRefused(where, cause)
            found[field] = keys.index(key)

    # A phone number can prove whose an order is too.
    present = {*found, "email"} if found.keys() & {"phone", "billing_phone"} else set(found)
    missing = [Phrase(f"column_{field}") for field in REQUIRED if field not in present]
    # A shop's export may have a status and no date. A sheet with neither probably has its date
    # under a heading that is not listed here.
    if found.keys().isdisjoint(("delivered_on", "shipped_on", "status", "tracking_number")):
        missing.append(Phrase("column_date"))
    if missing:
        listed = reduce(lambda one, other: Phrase("nor", one=one, other=other), missing)
        raise ImportRefused(where, Phrase("no_column", columns=listed))
    side_by_side = any(keys.count(keys[found[name]]) > 1 for name in found.keys() & LINE_FIELDS)
    if side_by_side or not ("item" in found and {"price", "line_total"} & found.keys()):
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
            # Beside `Stato ordine`, `Stato` holds the country. `Estado` may hold the state.
            if not (name == "estado" or (name == "stato" and present[0].startswith("stato"))):
                further[f"{field}:{name}"] = [name]
    return further
