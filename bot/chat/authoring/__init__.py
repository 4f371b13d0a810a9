"""This package lets an admin create, change, import and delete agents in the chat."""
