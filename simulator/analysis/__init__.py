"""What is learned from the look-ups of a cache: miss curves, causes of misses, the future."""
