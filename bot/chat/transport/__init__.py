"""This package connects the channels to the inbox and the outbox. Start at `channel.py`."""
