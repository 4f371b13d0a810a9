"""This package handles chats on any channel: events, commands, conversations and access."""
