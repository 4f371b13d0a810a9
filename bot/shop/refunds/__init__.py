"""Refunds: from the quote and the request to the payment and the ledger."""
