"""This package writes, reads and edits backups."""
