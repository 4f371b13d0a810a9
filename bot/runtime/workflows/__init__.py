"""A workflow is a plain function that chooses a run's steps.

The function is replayed from its start for every step. `Flow` answers each `ask` and `call` from
the stored steps, and the first one without a stored answer becomes the next action. The function
therefore reads as sequential code, but holds no state in memory while it waits.
"""
