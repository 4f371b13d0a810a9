"""This package builds the model's prompt."""
