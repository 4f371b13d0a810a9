"""This package passes a customer's chat to the admins, and carries the messages of both sides."""
