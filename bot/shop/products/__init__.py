"""Answering questions about products from the live shop."""
