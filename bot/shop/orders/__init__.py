"""Orders: importing them, looking them up, and proving whose they are."""
