"""Recorded traces: readers, the HDF5 store and recording."""
