"""Finding signs of a refund, a return or a dispute in the columns that the import does not read.

Such a cell is a hint. An order with a hint goes to a person, because a quote might pay it twice.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto

from bot.locales import clipped
from bot.shop.orders.importing.sheets import Cell, cell
from bot.shop.orders.importing.values import EMPTY, yes_or_no
from bot.shop.orders.statuses import DISPUTE_WORDS, StatusFlags, mentions_money_back, status

Hint = tuple[str, Cell]
"""A cell's heading and its value."""


class Column(Enum):
    """The kinds of unread column, by which of their values are hints."""

    RECORD = auto()
    """The heading names a refund, as `Chargeback` does. Any value but no or zero is a hint."""
    DEADLINE = auto()
    """The heading is like `Return by`. A date is harmless, and any other value is as in RECORD."""
    STATUS = auto()
    """A value is a hint if it mentions a refund, or says cancelled or not paid."""
    PARCEL = auto()
    """This is a status of an item or a shipment. Only a mention of a refund is a hint."""
    NOTE = auto()
    """A value is a hint if it mentions a refund or store credit."""
    LABEL = auto()
    """A value is a hint if it mentions a refund. `Type` is such a column."""
    OTHER = auto()
    """A value is a hint only if the whole cell is one word such as `Refund`."""


_TERMS = re.compile(
    r"(?i)\(- ?refund\)|ad?dress|indirizzo|direcci|morada|endere[çc]o|pol[ií][ct]|able\b|deadline"
    r"|window|scadenz|frist\b|d[ée]lai|p[lr]azo"
)
"""Headings such as `Return address` name a refund or a return, but do not record one."""
_DEADLINE = re.compile(r"(?i)(?<!ed)(?<!at[oa]) (by|until|entro)$")
_CREDIT = re.compile(r"(?i)(?<!carta di )\b(credit[osi]?|guthaben)\b(?!.?(card|limit|terms))")
_OUTSTANDING = re.compile(
    r"(?i)outstanding|(balance|amount).due|da (pagare|saldare)|offener betrag|reste [àa] payer"
    r"|restbetrag|solde d[uû]|(saldo|importe|valor) (pendi?ente|em d[íi]vida)"
)
_METHODS = re.compile(r"(?i)contr[ae].?re+mbo\w+|accredito (bancario|su conto|in conto)")
"""These ways of paying, such as cash on delivery in Spanish, contain a word for a refund."""
_PARCEL = re.compile(
    r"(?i)item|fulfil|ship|deliver|spedizion|consegna|tracking|livraison|env[íi]o|entrega"
)
_PAYMENT = re.compile(r"(?i)pa[yg]|zahlung|paiement")
_STORE_CREDIT = re.compile(r"(?i)store.?credit")
_FREE_TEXT = re.compile(
    r"(?i)address|indirizzo|street|city|città|province|country|company|\bname|\bnome|cognome"
    r"|product|prodott|item|articol|\bsku|vendor|reference|\bid\b"
    r"|stra(ß|ss)e|adresse|direcci|morada|endere[çc]o|\bville|ciudad|cidade|\bnom(bre)?\b|produ[ikt]|artikel|art[ií][cg]"
)
"""Under these headings, a word such as "return" is part of an address, a name or a code."""
_KINDS = {
    Column.STATUS: re.compile(r"(?i)stat[ueo]|zustand|estado|[eé]tat|esito|situa[çc]"),
    Column.NOTE: re.compile(
        r"(?i)not[aei]|[ck]omm?ent|remar|merkung|hinweis|\bobs|incidenci|memo|\btag|^$"
    ),
    Column.LABEL: re.compile(r"(?i)type|\btyp\b|\btipo|\bkind\b|causale|operazione"),
}
_REASON = re.compile(r"(?i)reason|motiv|causa|grund|raison")
_DATE_HEADING = re.compile(r"(?i)\bdat[ae]\b|datum|fecha|\b(on|at|il|le|am)$")
DATE = re.compile(
    r"(?i)\d+[-/. ]+\w+[-/., ]+\d+.*|[a-z]+ \d\d?\w*,? \d{4}.*|[3-6]\d{4}|\d\d?/\d\d?"
)
_ZERO = re.compile(
    r"[^\w]*(?:[A-Z]{3})?[^\w]*0[0.,]*[^\w]*(?:[A-Z]{3})?|(?i:none|nessun[oa]|aucun|ninguno|nenhum)"
)
_BARE_WORDS = frozenset(
    spelling(word)
    for spelling in (str.lower, str.upper, str.capitalize, str.title)
    for word in (
        *("refund", "refunded", "partial refund", "partially refunded", "return", "returned"),
        *("chargeback", "dispute", "disputed", "credit note", "nota di credito", "reso"),
        *("rimborso", "rimborsato", "rimborsata", "storno", "stornato", "contestato"),
        *("erstattung", "erstattet", "gutschrift", "remboursement", "remboursé", "reembolso"),
        *("remboursée", "retourné", "retournée", "reembolsado", "reembolsada", "devolución"),
        *("devuelto", "devolução", "devolvido", "devolvida", "estorno", "estornado"),
        *("rückerstattung", "rückerstattet", "retoure", "widerruf", "retour", "avoir", "abono"),
    )
)


class HintFinder:
    """Looks for hints in the rows of one table. `read` has the positions of the known columns."""

    def __init__(self, header: Sequence[object], read: Collection[int]) -> None:
        headings = (str(name).strip().replace("_", " ")[:80] for name in header)
        self._all = [
            (at, heading, kind)
            for at, heading in enumerate(headings)
            if at not in read and (kind := _kind(heading))
        ]
        self.watched = [column for column in self._all if column[2] != Column.OTHER]
        """The columns that are searched in every row: position, heading and kind."""

    def find(self, row: Sequence[object]) -> Sequence[Hint]:
        # One set operation rules out the OTHER columns, which are most of a large export.
        columns = self.watched if _BARE_WORDS.isdisjoint(row) else self._all
        hints = [
            (heading, value)
            for at, heading, kind in columns
            if at < len(row)
            and row[at] != ""
            and (value := cell(row[at])) not in EMPTY
            and _is_hint(kind, str(value))
        ]
        return hints or ()


def records_money_back(heading: str) -> bool:
    return mentions_money_back(heading) or bool(_CREDIT.search(heading))


def first_unexplained(hints: Iterable[Hint], *, refunded: bool, unpaid: bool) -> str | None:
    """Return the first hint that the order's refunded amount does not explain.

    A refunded amount explains only that refund's reason and date. Any other hint may describe a
    second refund, and so may a reason that has a figure in it. An outstanding balance is explained
    if the order is known to be unpaid.
    """
    for heading, value in hints:
        if unpaid and _OUTSTANDING.search(heading):
            continue
        text = shown(heading, value)
        is_reason = _REASON.search(heading) and not re.search(r"\d", str(value))
        is_date = _DATE_HEADING.search(heading) and DATE.fullmatch(str(value))
        if not (refunded and (is_reason or is_date)) or DISPUTE_WORDS.search(text):
            return text
    return None


def shown(heading: str, value: Cell) -> str:
    return clipped(" ".join(f"{heading}: {value}".split()), 200)


def _kind(heading: str) -> Column | None:
    if records_money_back(heading):
        if _TERMS.search(heading):
            return None
        return Column.DEADLINE if _DEADLINE.search(heading) else Column.RECORD
    if _OUTSTANDING.search(heading):
        return Column.RECORD
    kind = next((kind for kind, names in _KINDS.items() if names.search(heading)), Column.OTHER)
    if kind == Column.STATUS and _PARCEL.search(heading):
        return Column.PARCEL
    if kind in (Column.STATUS, Column.NOTE):
        return kind
    if _FREE_TEXT.search(heading):
        return None
    return Column.STATUS if _PAYMENT.search(heading) else kind


def _is_hint(kind: Column, value: str) -> bool:
    match kind:
        case Column.DEADLINE if DATE.fullmatch(value):
            return False
        case Column.RECORD | Column.DEADLINE:
            return yes_or_no(value) is not False and not _ZERO.fullmatch(value)
        case Column.STATUS:
            stopped = status(value) & (StatusFlags.UNPAID | StatusFlags.CANCELLED)
            return bool(stopped) or mentions_money_back(_METHODS.sub("", value))
        case Column.NOTE:
            return mentions_money_back(value) or bool(_STORE_CREDIT.search(value))
        case Column.LABEL | Column.PARCEL:
            return mentions_money_back(value)
        case Column.OTHER:
            return value in _BARE_WORDS
