"""Traced arrays: compiled code that records each access of a live workload as it makes it."""
