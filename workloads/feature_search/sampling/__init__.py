"""Sampled simulation: slicing a run, picking slices, and estimating the whole from them."""
