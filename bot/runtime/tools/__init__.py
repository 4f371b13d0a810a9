"""Tools: how they are defined, found by name, and executed."""
