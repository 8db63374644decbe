"""The parts of an HDF5 trace."""
