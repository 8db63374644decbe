"""What is learned from the look-ups of a cache: stack distances, causes of misses, the future."""
