"""The command-line interface. This package is the only one that wires the other parts together."""
