"""/pending shows everything that waits for the staff, in one message that is edited in place."""
