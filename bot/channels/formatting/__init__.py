"""Turns Markdown into plain text with spans, which each channel shows in its own way."""
