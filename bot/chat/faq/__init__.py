"""Admins keep the FAQ in the chat: they save their answers to it, edit it, and send from it."""
