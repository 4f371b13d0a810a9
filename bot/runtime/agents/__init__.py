"""Agents are defined in files. This package has their schema, and reads and edits those files."""
