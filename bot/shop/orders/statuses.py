"""Reading an order's status, from a file or from a shop's API.

Only the statuses listed here are understood. Any other sends its order to a person, because it
may mean that the money has already gone back.
"""

import re
import unicodedata
from collections.abc import Hashable
from enum import Flag, auto
from functools import lru_cache


class StatusFlags(Flag):
    NOTHING = 0
    PAID = auto()
    UNPAID = auto()
    FULFILLED = auto()
    CANCELLED = auto()
    REFUNDED = auto()
    PART_REFUNDED = auto()
    """Some money has gone back, and only an amount can tell how much."""
    RETURNED = auto()
    """Goods have come back, and only an amount can tell whether money has."""
    UNCLEAR = auto()


_FULLY = "(fully|infull|totalmente|interamente|completamente|perintero)?"
_PARTLY = "(partially|partly|partial|parzialmente|parziale|inparte)"
_DAY = r"((il|on)?\d{3,8})?"

# Each pattern must match the whole of a status, as `plain` writes it.
_MEANINGS = {
    f"(res[oa]e?|returned(and)?|annullat[oa]e?|cancell?ed(and)?|gia)?{_FULLY}"
    f"(refunded|rimborsat[oa]|stornat[oa]){_FULLY}((il|on)\\d+)?": StatusFlags.REFUNDED,
    f"{_PARTLY}(refund(ed)?|rimborsat[oa])|(refunded|rimbors(o|at[oa])){_PARTLY}": (
        StatusFlags.PART_REFUNDED
    ),
    f"{_PARTLY}?(return(ed)?|res[oia]|restituit[oa]){_PARTLY}?": StatusFlags.RETURNED,
    "voided": StatusFlags.CANCELLED | StatusFlags.UNPAID,
    f"(order|ordine)?(cancell?ed|annullat[oa]|cancellat[oa]|trash){_DAY}": StatusFlags.CANCELLED,
    "pending(payment)?|authorized|partiallypaid|expired|(un|not)paid|onhold|failed"
    "|(checkout)?draft|awaiting(payment|(bank)?transfer)|inattesa((di|del)?(pagamento|bonifico))?"
    "|insospeso|fallit[oa]|non(pagat|saldat)[oa]|da(pagare|saldare)": StatusFlags.UNPAID,
    f"((paid|pagat[oa])(and|e)?)?{_PARTLY}?(completed?|delivered|shipped|fulfilled|dispatched|sent"
    f"|(completat|consegnat|spedit|evas|inviat|ritirat|conclus)[oa]){_DAY}"
    "|partial|done|pickedup|collected|intransito?|outfordelivery|inconsegna"
    "|abgeschlossen|versandt|versendet|geliefert|(termine|expedie|livre)e?"
    "|(completad|enviad|entregad)[oa]": StatusFlags.FULFILLED,
    f"(paid|pagat[oa]|saldat[oa]){_FULLY}{_DAY}|bezahlt|payee?|pagad[oa]": StatusFlags.PAID,
    "processing|new|open|ok|ordered|confirmed|accepted|inprogress|preparing|packed|scheduled"
    "|ready(toship|forpickup)?|(back|pre)order(ed)?|awaiting(shipment|fulfill?ment|pickup)|toship"
    "|(un|not|notyet)(fulfilled|shipped|sent|delivered|refunded)"
    "|(nuov|apert|confermat|pront|ordinat)[oa]|in(lavorazione|elaborazione|preparazione|corso)"
    "|da(spedire|evadere|consegnare)|inevas[oa]|non(evas|spedit|consegnat|rimborsat)[oa]"
    "|inbearbeitung|encours|procesando": StatusFlags.NOTHING,
}
_PAYMENT_STOPPED = re.compile("onhold|failed|insospeso|fallit[oa]")

REFUND_WORDS = re.compile(
    r"(?i)refund|r[ie]e?mbo[ul]?[rl]?s|reimburs|\bstorn|erstatt|gutschrift|terugbeta|money.?back"
    r"|paid.?back|repaid|credit.?note|credited|nota.di.credito|accredit|\bavoir\b|\breturn(s|ed)?\b"
    r"|\bres[oia]\b|restitu|retour|devol|\bzwro|vr[aá]cen|visszat[eé]r|возврат"
)
DISPUTE_WORDS = re.compile(
    r"(?i)charge[ds]?.?back|disput|contest(at|az|[eé])|revers(ed|al)|r(ü|ue?)ck(buch|last)"
    r"|litige|contracargo|\bfraud|\bfrode|insolut"
)


@lru_cache(maxsize=1024)
def status(written: str, *, was_paid: bool = False) -> StatusFlags:
    """Return what a status means. `was_paid` says that the order has a date of payment."""
    words = plain(written[:200]).removeprefix("wc")
    if was_paid and _PAYMENT_STOPPED.fullmatch(words):
        return (
            StatusFlags.UNCLEAR
        )  # WooCommerce shows a dispute as on hold, and a lost one as failed.
    if any(letter.isalpha() and not plain(letter) for letter in written[:200]):
        return StatusFlags.UNCLEAR  # `plain` has dropped the letters of another alphabet.
    for pattern, meaning in _MEANINGS.items():
        if re.fullmatch(pattern, words):
            return meaning
    return StatusFlags.UNCLEAR if written else StatusFlags.NOTHING


def is_warning(unclear: str) -> bool:
    """Return whether an unclear `Heading: value` is about money, and not just an unknown word."""
    value = plain(unclear.rpartition(":")[2]).removeprefix("wc")
    return mentions_money_back(unclear) or bool(_PAYMENT_STOPPED.fullmatch(value))


def mentions_money_back(text: str) -> bool:
    return bool(REFUND_WORDS.search(text) or DISPUTE_WORDS.search(text))


@lru_cache(maxsize=1024)
def plain(words: Hashable) -> str:
    """Return the letters and digits alone, in lower case and without accents."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", str(words)).lower())
