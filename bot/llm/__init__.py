"""This package defines the `Model` protocol, its queue, and a local and a server backend."""
