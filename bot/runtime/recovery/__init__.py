"""Keeps the bot working after an error, a crash or a restore, and tells the admins."""
