"""The personal assistant: the workflows for reminders and facts, and their triggers."""
