"""The kinds of case that other code tells apart. A plugin's case may have any kind."""

CANCEL, REMOVAL = "cancel", "removal"
"""A customer cancels a whole order, or only some of its items."""
REPLACEMENT, PART, EXCHANGE, CHANGE = "replacement", "part", "exchange", "change"
LOST_PARCEL, LATE_REPLACEMENT = "lost_parcel", "late_replacement"
INVOICE, PAYMENT, REFUND_SEARCH = "invoice", "payment", "refund_search"

SENDS_GOODS = REPLACEMENT, PART, EXCHANGE
FREE = INVOICE, CHANGE, LOST_PARCEL, REFUND_SEARCH
"""Approving such a case gives nothing away, so staff may. An unknown kind needs an admin."""
NO_REMEDY = INVOICE, CHANGE, PAYMENT, REFUND_SEARCH
"""Unless it is about items, such a case is no reason for a warning on a refund's card."""
