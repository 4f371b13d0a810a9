"""Reading an order's status, from a file or from a shop's API.

Only the statuses listed here are understood. Any other sends its order to a person, because it
may mean that the money has already gone back.
"""

import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from enum import Flag, auto
from functools import lru_cache
from typing import NamedTuple


class StatusFlags(Flag):
    NOTHING = 0
    PAID = auto()
    UNPAID = auto()
    FULFILLED = auto()
    PARTLY = auto()
    """This comes with `FULFILLED` if some of the order is still to be sent."""
    ARRIVED = auto()
    """This comes with `FULFILLED` if the customer has all the goods."""
    CANCELLED = auto()
    REFUNDED = auto()
    PART_REFUNDED = auto()
    """Some money has gone back, and only an amount can tell how much."""
    RETURNED = auto()
    """Goods have come back. The status does not say whether they were refunded."""
    UNCLEAR = auto()


class RefundReading(NamedTuple):
    amount: Decimal | None
    """The amount refunded so far, or None if the shop's data does not say."""
    unclear: StatusFlags
    """The flags that a person must check, because the amount contradicts or omits them."""


_FULLY = (
    "(fully|infull|totalmente|interamente|completamente|perintero|vollstandig|komplett"
    "|totalement|integralement)?"
)
_PARTLY = (
    "(partially|partly|partial|parzialmente|parziale|inparte|teilweise|partiel(lement)?"
    "|parcial(mente)?)"
)
_REFUNDED = "(refunded|rimborsat[oa]|(ruck|zuruck)?erstattet|remboursee?|reembolsad[oa])"
_STOPPED = (
    "onhold|failed|insospeso|fallit[oa]|inwartestellung|fehlgeschlagen|enattente|echouee?"
    "|e[nm]espera|fallid[oa]|falhad[oa]|aguardando|malsucedido"
)
_DAY = r"((il|on)?\d{3,8})?"

# Each pattern must match the whole of a status, as `plain` writes it.
_MEANINGS = {
    f"(res[oa]e?|returned(and)?|annullat[oa]e?|cancell?ed(and)?|gia)?{_FULLY}"
    f"({_REFUNDED}|stornat[oa]|estornad[oa]){_FULLY}((il|on)\\d+)?": StatusFlags.REFUNDED,
    f"{_PARTLY}(refund|{_REFUNDED})"
    f"|({_REFUNDED}|rimborso|remboursement|reembolso){_PARTLY}": StatusFlags.PART_REFUNDED,
    f"{_PARTLY}?(return(ed)?|res[oia]|restituit[oa]|retour(e|niert)?|zuruckge(sendet|schickt)|retournee?|(devuelt|devolvid)[oa])"
    f"{_PARTLY}?": StatusFlags.RETURNED,
    "voided": StatusFlags.CANCELLED | StatusFlags.UNPAID,
    f"(order|ordine)?(cancell?ed|annullat[oa]|cancellat[oa]|trash){_DAY}"
    "|annulee?|(cancel|anul)ad[oa]|geannuleerd|storniert|abgebrochen": StatusFlags.CANCELLED,
    f"pending(payment)?|authorized|partiallypaid|expired|(un|not)paid|{_STOPPED}"
    "|(checkout)?draft|awaiting(payment|(bank)?transfer)|inattesa((di|del)?(pagamento|bonifico))?"
    "|non(pagat|saldat)[oa]|da(pagare|saldare)|(zahlung)?ausstehend|(en)?attente(de)?paiement"
    "|pendiente(depago)?|(pagamento)?pendente|aguarda(ndo)?pagamento|naopag[oa]|porpagar"
    "|(un|nicht|teilweise)bezahlt|zahlungoffen|warte[nt]aufzahlung|(im|non)payee?|apayer"
    "|enattente(de|du)(paiementparcheque|virement(bancaire)?|reglement)|erreurdepaiement"
    "|(im|no)pagad[oa]|sinpagar|enesperadepago(portransferencia(bancaria)?)?|errorenpago"
    "|aaguardarpagamento": StatusFlags.UNPAID,
    f"((paid|pagat[oa])(and|e)?)?{_PARTLY}?(completed?|delivered|shipped|fulfilled|dispatched|sent"
    f"|(completat|consegnat|spedit|evas|inviat|ritirat|conclus)[oa]){_DAY}"
    "|done|pickedup|collected|intransito?|outfordelivery|inconsegna|received|ricevut[oa]"
    "|zugestellt|abgeschlossen|versandt|versendet|geliefert|(termine|expedie|livre)e?"
    "|(completad|enviad|entregad|concluid|expedid)[oa]|entregue|encoursdelivraison|enreparto"
    "|e[nm]transito|(komplett|vollstandig)(abgeschlossen|ausgeliefert)|ausgeliefert|verschickt"
    "|unterwegs|abgeholt|erledigt|envoyee?|retiree?|entransit|encamino|recogid[oa]|finalizad[oa]"
    "|levantad[oa]|emdistribuicao": StatusFlags.FULFILLED,
    f"{_PARTLY}(versandt|versendet|geliefert|(expedie|livre)e?|(enviad|entregad)[oa]|entregue)"
    f"|((expedie|livre)e?|(enviad|entregad)[oa]|entregue){_PARTLY}": StatusFlags.FULFILLED,
    f"(paid|pagat[oa]|saldat[oa]){_FULLY}{_DAY}|{_FULLY}bezahlt|payee?|reglee?"
    "|pagad[oa]|cobrad[oa]|pag[oa]|zahlungerhalten"
    "|paiementaccepte|pagoaceptado|pagamento(aceite|aprovado)": StatusFlags.PAID,
    "processing|new|open|ok|ordered|confirmed|accepted|inprogress|preparing|packed|scheduled"
    "|ready(toship|forpickup)?|(back|pre)order(ed)?|awaiting(shipment|fulfill?ment|pickup)|toship"
    "|(un|not|notyet)(fulfilled|shipped|sent|delivered|refunded)"
    "|(nuov|apert|confermat|pront|ordinat)[oa]|in(lavorazione|elaborazione|preparazione|corso)"
    "|da(spedire|evadere|consegnare)|inevas[oa]|non(evas|spedit|consegnat|rimborsat)[oa]"
    "|inbearbeitung|nichtversendet|encours(de(preparation|traitement))?|enpreparation|confirmee?"
    "|aexpedier|non(expedie|livre)e?|process?ando|enproceso|enpreparacion|confirmad[oa]"
    "|pendientedeenvio|em(processamento|preparacao)|porenviar|na?oenviad[oa]"
    "|neu|bestatigt|versandbereit|nouvelle|nouveau|preparationencours|n(ue|o)v[oa]"
    "|encurso|preparacionencurso|aprocessar|emseparacao": StatusFlags.NOTHING,
}
_ARRIVED = re.compile(
    "delivered|pickedup|collected|consegnat|ritirat|zugestellt|geliefert|livre|entregad|entregue"
    "|abgeholt|retire|recogid|levantad"
)
_PAYMENT_DONE = re.compile(
    f"(completed?|done|received|(completat|conclus|ricevut|completad|concluid)[oa]){_DAY}"
    "|abgeschlossen|erledigt|terminee?|finalizad[oa]"
)
_PAYMENT_METHOD = re.compile(
    "paypal|stripe|satispay|cash|contanti|(credit|debit)?card|carta(dicredito)?|bancomat|pos"
    "|(bank)?transfer|bonifico(bancario)?|uberweisung|kreditkarte|carte(bancaire)?|cb|virement"
    "|especes|tarjeta|transferencia(bancaria)?|efectivo|bizum|cartao|multibanco|mbway|pix"
)

REFUND_WORDS = re.compile(
    r"(?i)refund|r[ie]e?mbo[ul]?[rl]?s|reimburs|\bstorn|erstatt|gutschrift|terugbeta|money.?back"
    r"|paid.?back|repaid|credit.?note|credited|nota.d[ei].cr[eé]dito|accredit|\bavoirs?\b|\breturn(s|ed)?\b"
    r"|\bres[oia]\b|restitu|retour|devol|devuel|\bzwro|vr[aá]cen|visszat[eé]r|возврат"
    r"|r(ü|ue?)ck(ge)?(zahl|send|gabe)|zur(ü|ue?)ckge(sandt|schickt|geben)|\brma\b|\bretur\b"
    r"|[åa]terbetal|til?l?ba[gk]ebetal|\bestorn|\biade|hyvity|palautu|rambursa|povra[tć]|повернен"
    r"|\babonos?\b|rectificativa|widerruf(en)?\b|r[eé]tract|desist|livre.resolu"
    r"|επιστροφ|返金|返品|退款|退货|환불|استرداد|החזר"
)
DISPUTE_WORDS = re.compile(
    r"(?i)charge[ds]?.?back|disput|contest(at|az|[eé])|revers(ed|al)|r(ü|ue?)ck(buch|last)"
    r"|litige|contracargo|\bfraud|\bfrode|insolut"
)


@lru_cache(maxsize=1024)
def status(written: str, *, was_paid: bool = False) -> StatusFlags:
    """Return what a status means. `was_paid` says that the order has a date of payment."""
    text = plain(written[:200]).removeprefix("wc")
    # WooCommerce shows an open dispute as on hold, and a lost one as failed.
    if was_paid and re.fullmatch(_STOPPED, text):
        return StatusFlags.UNCLEAR
    if any(letter.isalpha() and not plain(letter) for letter in written[:200]):
        return StatusFlags.UNCLEAR  # `plain` has dropped the letters of another alphabet.
    for pattern, meaning in _MEANINGS.items():
        if re.fullmatch(pattern, text):
            return meaning | _how_far(text) if StatusFlags.FULFILLED in meaning else meaning
    return StatusFlags.UNCLEAR if written else StatusFlags.NOTHING


def _how_far(text: str) -> StatusFlags:
    if re.search(_PARTLY, text):
        return StatusFlags.PARTLY
    return StatusFlags.ARRIVED if _ARRIVED.search(text) else StatusFlags.NOTHING


@lru_cache(maxsize=1024)
def payment_status(written: str, *, was_paid: bool = False) -> StatusFlags:
    """Return what a payment status means. Here `completed` means paid, and not shipped."""
    flags, text = status(written, was_paid=was_paid), plain(written[:200])
    if _PAYMENT_METHOD.fullmatch(text):  # A `Paid` column often names the method.
        return StatusFlags.PAID
    if text in ("open", "offen"):  # An open payment is still owed.
        return StatusFlags.UNPAID
    if StatusFlags.FULFILLED not in flags or text.startswith(("paid", "pagat")):
        return flags
    return StatusFlags.PAID if _PAYMENT_DONE.fullmatch(text) else StatusFlags.UNCLEAR


@lru_cache(maxsize=1024)
def fulfilment_status(written: str) -> StatusFlags:
    """Return what a fulfilment status means. Only here does a bare `partial` mean shipped."""
    if plain(written[:200]) in ("partial", "parziale"):
        return StatusFlags.FULFILLED | StatusFlags.PARTLY
    flags = status(written)
    if flags & (StatusFlags.CANCELLED | StatusFlags.REFUNDED):
        return StatusFlags.UNCLEAR
    return flags & ~(StatusFlags.PAID | StatusFlags.UNPAID)


def read_refund(
    flags: StatusFlags, amount: Decimal | None, total: Decimal, *, denied: bool = False
) -> RefundReading:
    """Combine an order's status with the refunded amount that the shop gives beside it.

    `denied` means that the shop's data answers an explicit "no" to "refunded?". An amount of zero
    is not such an answer, because exports write zero for any refund that the shop did not record.
    """
    unclear = flags & StatusFlags.UNCLEAR
    if StatusFlags.REFUNDED in flags:
        if denied or (amount and amount < total):
            unclear |= StatusFlags.REFUNDED
        amount = amount or total
    if StatusFlags.PART_REFUNDED in flags and not amount:
        unclear |= StatusFlags.PART_REFUNDED
    if StatusFlags.RETURNED in flags and not (amount >= total if amount else denied):
        unclear |= StatusFlags.RETURNED
    return RefundReading(amount, unclear)


def mentions_money_back(text: str) -> bool:
    return bool(REFUND_WORDS.search(text) or DISPUTE_WORDS.search(text))


@lru_cache(maxsize=1024)
def plain(text: Hashable) -> str:
    """Return the letters and digits alone, in lower case and without accents."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", str(text)).lower())
