"""Runs the owner's Python code so that a fault in it fails only one call.

`runner.py` is the entry point. The code runs in the bot's process and with the owner's rights, so
this package limits the harm of mistakes, and is no defence against malicious code.
"""
