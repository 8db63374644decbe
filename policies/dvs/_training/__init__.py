"""Sampling programs at every level, learning rules from the samples, and comparing governors."""
