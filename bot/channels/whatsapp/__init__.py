"""This package is the WhatsApp channel, which uses Meta's Cloud API. Start at `channel.py`."""

NAME = "whatsapp"
SERVICE = "WhatsApp"
"""The admins see an outage under this name."""
