"""The desk's figures for a period. `report.py` collects them, and `command.py` sends them."""
