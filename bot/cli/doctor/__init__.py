"""The `sportello doctor` command, which checks the set-up."""
