"""The chat on the shop's website. `channel.py` is the place to start."""
