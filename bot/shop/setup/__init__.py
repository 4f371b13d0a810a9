"""/setup leads an admin through the shop's settings in the chat. Start at `workflow.py`."""
