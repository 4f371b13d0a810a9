"""This package exports and erases a person's data."""
