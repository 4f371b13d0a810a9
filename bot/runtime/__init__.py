"""This package answers turns, with one loop, the policies that choose its steps, and tools."""
