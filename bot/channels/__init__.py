"""A channel turns what people do into events, and delivers the outbox's messages to them."""
