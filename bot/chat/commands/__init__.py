"""This package holds the table of all commands and buttons, and most of their handlers."""
