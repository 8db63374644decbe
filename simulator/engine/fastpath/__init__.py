"""Quicker ways to the same counts and times, for runs of L1 hits."""
