"""This package runs the store on PostgreSQL. It needs the `postgres` extra."""
