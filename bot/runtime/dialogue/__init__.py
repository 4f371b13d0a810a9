"""This package carries a conversation from one message to the next."""
