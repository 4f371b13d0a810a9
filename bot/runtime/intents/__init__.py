"""Classifies a message as one of an agent's intents."""
