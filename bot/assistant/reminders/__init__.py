"""Reminders: reading a time from a sentence, keeping it, and writing when it comes."""
