"""The `sportello eval` command, which plays scripted conversations and checks their outcomes."""
