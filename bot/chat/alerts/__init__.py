"""This package tells the admins of outages, and of messages that could not be delivered."""
