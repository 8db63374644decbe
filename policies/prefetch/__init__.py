"""Hardware prefetchers."""
