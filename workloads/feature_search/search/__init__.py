"""The genetic search over feature subsets, and its software cache."""
