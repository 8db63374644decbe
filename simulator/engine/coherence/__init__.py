"""Directory coherence between the private caches of different cores."""
