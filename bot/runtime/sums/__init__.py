"""Turns the arithmetic in a message into an expression for the calculator."""
